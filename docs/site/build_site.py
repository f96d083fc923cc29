"""Build the manual and a reference from the docstrings into a site. `make docs` runs this.

The pages are plain Markdown, so whatever only Sphinx understands is added to a temporary copy of them.
"""

import inspect
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from public_names import exported, members, returned

SITE = Path(__file__).resolve().parent
ROOT = SITE.parents[1]
_LANGUAGES = {".py": "python", ".toml": "toml", ".json": "json"}


def build(root: Path, output: Path, *, reference: bool = True) -> int:
    """Return Sphinx's exit status. Any warning, such as one of a broken link, makes the build fail."""
    with TemporaryDirectory() as temporary:
        sources, site = Path(temporary, "sources"), Path(temporary, "site")
        pages = [page.relative_to(root) for page in sorted([*root.glob("*.md"), *root.glob("docs/*.md")])]
        for page in pages:
            _copy_page(root, page, sources)
        groups = _navigation((root / "README.md").read_text(encoding="utf-8"), pages)
        if reference:
            groups["Reference"] += _write_reference(sources)
        with (sources / "README.md").open("a", encoding="utf-8") as front:
            for caption, entries in groups.items():
                front.write(
                    "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *entries, "```\n"])
                )
        sphinx = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "--conf-dir", SITE]
        status = subprocess.call([*sphinx, "--doctree-dir", Path(temporary, "doctrees"), sources, site])
        if status == 0:
            shutil.copy(site / "README.html", site / "index.html")
            shutil.rmtree(output, ignore_errors=True)
            shutil.copytree(site, output)
        return status


def _copy_page(root: Path, page: Path, sources: Path) -> None:
    """Copy it with its pictures, and make a page for each other file that it links to."""
    text = (root / page).read_text(encoding="utf-8")
    _write(sources / page, text)
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        target = (root / page.parent / link).resolve()
        if not target.exists() or not target.is_relative_to(root) or target.suffix == ".md":
            continue  # Sphinx reports those that lead to no page.
        if target.suffix in (".svg", ".png"):
            (copy := sources / target.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(target, copy)
        else:
            _write_listing(root, target.relative_to(root), sources)


def _write_listing(root: Path, path: Path, sources: Path) -> None:
    """A page that shows a file or a folder. It has the same name, so links to the file find the page."""
    if (root / path).is_dir():
        names = sorted(child.name for child in (root / path).iterdir() if child.name[0] not in "._")
        for name in names:
            _write_listing(root, path / name, sources)
        body = "\n".join(f"- [`{name}`]({path.name}/{name})" for name in names)
    else:
        text = (root / path).read_text(encoding="utf-8")
        body = f"``````{_LANGUAGES.get(path.suffix, 'text')}\n{text}\n``````"
    _write(sources / f"{path}.md", f"---\norphan: true\nnosearch: true\n---\n# `{path}`\n\n{body}\n")


def _navigation(readme: str, pages: list[Path]) -> dict[str, list[str]]:
    """The rows of the README's tables of pages, under the heading of each table, and then any other pages."""
    unlisted = [page.as_posix() for page in pages if page != Path("README.md")]
    groups, heading = defaultdict(list), ""
    for line in readme.splitlines():
        if match := re.match(r"##+ (.*)", line):
            heading = match[1]
        elif (match := re.match(r"\| \[(.+?)\]\((.+?)\) \|", line)) and match[2] in unlisted:
            groups[heading].append(f"{match[1]} <{match[2]}>")
            unlisted.remove(match[2])
    if unlisted:
        groups["More"] += unlisted
    return groups


def _write_reference(sources: Path) -> list[str]:
    """Write a page for each public name, and an index of each group of names. Return the indexes."""
    groups: dict[str, dict[str, object]] = defaultdict(dict)
    for path, value in exported().items():
        groups[path.rpartition(".")[0]][path] = value
    groups["Returned objects"] = dict(returned())
    indexes = []
    for title, values in groups.items():
        rows, entries = ["| Name | Summary |", "|---|---|"], []
        for path, value in sorted(values.items(), key=lambda item: item[0].rpartition(".")[2].lower()):
            name = path.rpartition(".")[2]
            # `Table` and `table` must not share a file where case makes no difference.
            entries.append(entry := f"{'class' if inspect.isclass(value) else 'name'}-{name}")
            _write(sources / "reference" / f"{entry}.rst", _reference_page(path, value))
            rows.append(f"| [`{name}`]({entry}.rst) | {_summary(value)} |")
        indexes.append(index := f"reference/{title.lower().replace(' ', '-')}.md")
        toctree = ["```{toctree}", ":hidden:", *entries, "```"]
        _write(sources / index, "\n".join([f"# {title}", "", *rows, "", *toctree]))
    return indexes


def _summary(value: object) -> str:
    if not callable(value):
        return f"A constant of the type `{type(value).__name__}`."
    return (inspect.getdoc(value) or "").partition("\n\n")[0].replace("\n", " ").replace("|", r"\|")


def _reference_page(path: str, value: object) -> str:
    module, _, name = path.rpartition(".")
    if inspect.isclass(value):
        body = f".. autoclass:: {path}\n"
        if names := members(value):
            body += f"   :members: {', '.join(names)}\n   :inherited-members:\n"
    elif callable(value):
        body = f".. autofunction:: {path}\n"
    else:
        body = f".. data:: {path}\n\n   See :class:`~{module}.{type(value).__name__}`.\n"
    return f"{name}\n{'=' * len(name)}\n\n{body}"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    sys.exit(build(ROOT, ROOT / "build" / "site"))
