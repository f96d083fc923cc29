"""The tokenizer looks at many bytes at once, so a field's end may lie at any place among them."""

import csv

import pytest

import shoal

#: Each starts with the byte that a byte-order mark does.
WIDE = "\uff0c\ufe0f"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_fields_of_every_length_read_as_they_were_written(tmp_path, delimiter, line_end):
    rows = [
        ["x" * length + WIDE, "y" * (100 - length) + special + "z" * length]
        for length in range(1, 100)
        for special in ("", delimiter, '"', "\n")
    ]
    with open(tmp_path / "long.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter, lineterminator=line_end).writerows(
            [["source", "target"], *rows]
        )
    assert [[*row.values()] for row in shoal.read(tmp_path / "long.csv").to_arrow().to_pylist()] == rows


def test_blanks_end_fields_of_every_length(tmp_path):
    rows = [["x" * length, "y" * (100 - length)] for length in range(1, 100)]
    (tmp_path / "long.txt").write_text("\n".join(" \t"[len(row[0]) % 2].join(row) for row in rows))
    assert [
        [*row.values()] for row in shoal.read(tmp_path / "long.txt", header=False).to_arrow().to_pylist()
    ] == rows


def test_a_mark_between_joined_files_is_told_from_other_wide_characters(tmp_path):
    (tmp_path / "joined.csv").write_text(f"source,target\n{WIDE},a\n\ufeffb,{WIDE}\n", encoding="utf-8")
    assert shoal.read(tmp_path / "joined.csv").to_arrow().to_pydict() == {
        "source": [WIDE, "b"],
        "target": ["a", WIDE],
    }
