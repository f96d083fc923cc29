"""The site builds from the pages and the docstrings, and a broken link stops it."""

import re

from manual import PAGES, ROOT, site_module

build = site_module("build_site").build


def test_the_site_has_every_page_and_loads_nothing_from_other_hosts(tmp_path):
    assert build(ROOT, tmp_path) == 0
    front = (tmp_path / "index.html").read_text()
    navigation = front[front.index('class="sidebar-tree"') : front.index("<article")]
    for page in set(PAGES.values()) - {ROOT / "README.md"}:
        assert f'href="{page.relative_to(ROOT).with_suffix(".html")}"' in navigation
    assert 'href="../examples/colouring.py.html"' in (tmp_path / "docs/models.html").read_text()
    assert "GASProgram" in (tmp_path / "examples/colouring.py.html").read_text()
    assert "The chance of following an edge" in (tmp_path / "reference/class-Graph.html").read_text()
    assert 'id="shoal.typing.Vertex.superstep"' in (tmp_path / "reference/class-Vertex.html").read_text()
    loads = r"""(\bsrc=|<link [^>]*href=|url\(|@import )["']?(https?:)?//"""
    for path in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert not re.search(loads, path.read_text()), path


def test_each_kind_of_broken_link_fails_the_build(tmp_path, capfd):
    (tmp_path / "docs").mkdir()
    (tmp_path / "job.py").write_text("print(1)\n")
    (tmp_path / "README.md").write_text("# Front\n\n## The `run` command\n")
    page, site = tmp_path / "docs" / "page.md", tmp_path / "site"
    sound = "# Page\n\n[a](../README.md#the-run-command) [b](#page) [c](../job.py)\n\n"
    page.write_text(sound)
    assert build(tmp_path, site, reference=False) == 0

    links = "[a](no-page.md) [b](../README.md#no-heading) [c](#no-section) [d](../no-file.py)"
    links += " ![e](no-picture.svg)"
    page.write_text(sound + links)
    assert build(tmp_path, site, reference=False) != 0
    warnings = capfd.readouterr().err
    for missing in re.findall(r"no-\w+", links):
        assert missing in warnings
