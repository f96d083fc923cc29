"""`shoal components --previous --changes`."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from shoal import InputError, ShoalWarning
from shoal.cli.commands import app

FILES = {
    "pairs.csv": "source,target,weight\n007,7,0.95\n7,12,0.99\n12,3,0.5\n",
    "records.csv": "id,name\n007,Ann\n7,Anne\n12,Anna\n3,Bo\n",
    "links.csv": "source_dataset_l,source_dataset_r,unique_id_l,unique_id_r\na,b,01,1\na,b,2,2\n",
    "clusters.csv": "name,id,component_0_9\nAnna,12,12\nBo,3,12\nAnne,7,12\nCy,03,03\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def run(line):
    return CliRunner().invoke(app, f"components {line}".split(), catch_exceptions=False)


def test_the_answer_replaces_yesterdays_file_and_a_second_run_changes_nothing():
    line = "pairs.csv --threshold 0.9 --vertices records.csv --keep name --previous clusters.csv"
    for changes in ("old,new,members\n12,3,1\n03,,1\n", "old,new,members\n"):
        assert run(f"{line} --changes changes.csv -o clusters.csv").exit_code == 0
        answer = Path("clusters.csv").read_text()
        assert answer == "id,component_0_9,name\n007,12,Ann\n12,12,Anna\n3,3,Bo\n7,12,Anne\n"
        assert Path("changes.csv").read_text() == changes


def test_compound_ids_are_flattened_in_both_files():
    header = "id_source_dataset_l,id_unique_id_l,component_source_dataset_l,component_unique_id_l"
    Path("old.csv").write_text(f"{header}\na,01,z,9\n")
    done = run("links.csv --previous old.csv --changes c.csv --flatten")
    assert done.stdout.split()[1:] == ["a,01,z,9", "a,2,a,2", "b,1,z,9", "b,2,a,2"]
    assert Path("c.csv").read_text().split()[1:] == [",,a,2,2"]


def test_a_file_with_no_header_may_be_a_failed_export():
    Path("old.csv").touch()
    with pytest.warns(ShoalWarning, match="old.csv is an empty file"):
        assert run("pairs.csv --previous old.csv").stdout == run("pairs.csv").stdout


def test_a_file_with_no_rows_starts_the_labels():
    Path("old.csv").write_text("id,component\n")
    assert run("pairs.csv --previous old.csv --changes c.csv").stdout == run("pairs.csv").stdout
    assert Path("c.csv").read_text() == "old,new,members\n,007,4\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--changes clusters.csv", "would change the input"),
        ("--changes pairs.csv", "would change the input"),
        ("-o pairs.csv", "would change the input"),
        ("--changes new.csv -o ./new.csv", "overlap"),
        ("--changes -", "name of a file"),
    ],
)
def test_no_other_file_is_replaced(flags, message):
    with pytest.raises(InputError, match=message):
        run(f"pairs.csv --previous clusters.csv {flags}")
    assert {path.name: path.read_text() for path in Path().iterdir()} == FILES


def test_changes_need_previous():
    done = run("pairs.csv --changes c.csv")
    assert (done.exit_code, "--changes needs --previous" in done.output) == (2, True)
