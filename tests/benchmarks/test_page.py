"""The tables and the chart of docs/performance.md are what results.json gives."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import page
from benchmarks.harness import results
from benchmarks.suites import ROWS

REMEDY = "run make bench ARGS=--write-table"


def written(figures, folder):
    text, chart = shutil.copyfile(page.PAGE, folder / "page.md"), folder / "chart.svg"
    page.write(figures, text, chart)
    return text.read_text(), chart.read_text()


def labels(svg):
    """The chart's words and figures. Its coordinates may change with the version of Matplotlib."""
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def table_lines(text):
    return [line for line in text.splitlines() if line.startswith("|")]


def test_the_page_and_the_chart_are_up_to_date(tmp_path):
    text, chart = written(results.load(), tmp_path)
    assert text == page.PAGE.read_text(), REMEDY
    assert labels(chart) == labels(page.CHART.read_text()), REMEDY


def test_the_same_figures_give_the_same_files(tmp_path):
    assert written(results.load(), tmp_path) == written(results.load(), tmp_path)


def test_every_row_is_in_exactly_one_table_once_it_is_measured(tmp_path):
    figures = results.load()
    figures["rows"] = {row.name: figures["rows"].get(row.name, figures["rows"]["bfs"]) for row in ROWS}
    cells = "".join(table_lines(written(figures, tmp_path)[0]))
    assert [row.name for row in ROWS if cells.count(f"<br>row `{row.name}` |") != 1] == []


def test_a_row_that_no_topic_has_is_an_error():
    with pytest.raises(ValueError, match=r"no topic .* has the rows stray"):
        page.summary({"stray": results.load()["rows"]["bfs"]})


def test_a_new_loss_shows_in_the_table_and_the_chart(tmp_path):
    figures = results.load()
    targets = {"speedup": {"bound": 2, "met": False}}
    figures["rows"]["ursa-components-roads"] |= {"speedup": 0.123, "targets": targets}
    text, chart = written(figures, tmp_path)
    (line,) = (line for line in table_lines(text) if "`ursa-components-roads`" in line)
    assert line.endswith("| 0.123x<br>**missed:** 2x |")
    assert {"0.123x", "0.125x", "1x"} <= set(labels(chart))


def test_no_table_has_more_than_five_columns():
    assert max(line.count(" | ") + 1 for line in table_lines(page.PAGE.read_text())) <= 5
