"""The flags that take a table: --apart, --previous and --labels."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from shoal import InputError
from shoal.cli.commands import app


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pairs.csv").write_text("source,target\nJosé,eve\nx,y\ny,z\n", "cp1252")


def run(command, flags):
    line = f"{command} pairs.csv --encoding cp1252 {flags}"
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("flag", ["--apart", "--unique", "--where"])
def test_a_flag_of_one_value_is_not_repeated(flag):
    done = run("components", f"{flag} a {flag} b")
    assert done.exit_code == 2
    assert f"{flag} takes one value" in done.stderr


def test_the_encoding_is_for_pairs_but_not_for_answers():
    Path("old.csv").write_text("id,component\nJosé,é\nx,x\n", "utf-8")
    Path("apart.csv").write_text("source,target\nJosé,eve\n", "cp1252")
    assert run("components", "--previous old.csv --apart apart.csv").stdout.split()[1:3] == [
        "José,é",
        "eve,eve",
    ]
    assert run("summarize", "--labels old.csv").stdout.split()[2].startswith("é,1,")
    Path("old.csv").write_text("id,component\nJosé,é\n", "cp1252")
    with pytest.raises(InputError, match=r"old.csv.*save it as UTF-8"):
        run("components", "--previous old.csv")


@pytest.mark.parametrize("name", ["old.csv", "old.parquet"])
def test_shoals_own_answers_are_read_whatever_the_flags(name):
    run("components", f"-o {name}")
    run("components", f"--decimal , --previous {name} --changes changes.csv")
    assert Path("changes.csv").read_text() == "old,new,members\n"


def test_the_decimal_mark_reaches_labels():
    Path("labels.csv").write_text("id;label\nx;1,500\n")
    assert run("summarize", "--decimal , --labels labels.csv").stdout.split()[1].startswith("1.5,")


def test_labels_without_ids_get_advice_that_works():
    Path("labels.csv").write_text("record,cluster\nx,1\n")
    with pytest.raises(InputError, match=r"labels needs a column id, .* rename what holds the ids"):
        run("summarize", "--labels labels.csv")


def test_top_gives_the_largest_clusters():
    run("components", "-o labels.csv")
    (row,) = run("summarize", "--labels labels.csv --top 1").stdout.split()[1:]
    assert row.startswith("x,3,2,")


def test_vectors_have_no_top():
    assert "No such option" in run("embeddings", "--top 1").stderr
