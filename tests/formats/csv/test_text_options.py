"""Skipped rows, quotes, escapes and long delimiters, and the files that need them."""

import pytest
from reading import chunks_of, loose_rows, opened, rows, saved, shipped

import shoal
from shoal.errors import InputError
from shoal.formats.text.rows import MAX_FIELDS

PREAMBLE = 'Report "Q3\r\n\r\n1,2,3,4\n'


@pytest.mark.parametrize("chunk", [3, 4096])
def test_skipped_lines_may_hold_anything_and_count_in_line_numbers(tmp_path, chunk):
    path = saved(tmp_path, "a.csv", PREAMBLE + "source,target\n1,2\n3,4\n")
    with chunks_of(chunk):
        source = opened(path, skip_rows=3)
        assert (source.names, rows(source)) == (["source", "target"], [(1, 2), (3, 4)])
        assert source.locate(1) == f"{path}, line 6"
        lines = opened(path, skip_rows=4, format="lines")
        assert (rows(lines), lines.locate(1)) == ([("1,2",), ("3,4",)], f"{path}, line 6")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "1 2\n"),
        ("a.jsonl", '{"source": 1, "target": 2}\n'),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n"),
        ("a.graph", "2 1\n2\n1\n"),
        ("a.col", "p edge 2 1\ne 1 2\n"),
        ("a.adj", "1 2\n"),
    ],
)
def test_lines_are_skipped_in_every_text_format(tmp_path, name, content):
    assert rows(opened(saved(tmp_path, name, PREAMBLE + content), skip_rows=3)) == [(1, 2)]


def test_lines_are_skipped_in_each_file_and_may_be_all_of_one(tmp_path):
    paths = [saved(tmp_path, f"{at}.csv", PREAMBLE + it) for at, it in enumerate(["1,2\n", "", "3,4\n"])]
    assert rows(opened(paths, skip_rows=3)) == [(1, 2), (3, 4)]


def test_splits_know_their_line_numbers_below_skipped_lines(tmp_path):
    path = saved(tmp_path, "a.csv", PREAMBLE + "".join(f"{it},'x\ny'\n" for it in range(200)))
    splits = shipped(opened(path, skip_rows=3, quote="'"), 5)
    assert len(splits) == 5
    for split in splits:
        assert split.locate(0) == f"{path}, line {4 + 2 * rows(split)[0][0]}"


def test_the_options_tell_one_reading_of_a_file_from_another(tmp_path):
    path = saved(tmp_path, "a.csv", "1,2\n3,4\n")
    choices = [{}, {"skip_rows": 1}, {"quote": None}, {"escape": "\\"}]
    assert len({opened(path, **options).identity() for options in choices}) == len(choices)


@pytest.mark.parametrize("field", ['"5\\" disk"', '"5\\""', '"5\\", 6\\""'])
def test_quotes_that_spark_escapes_are_refused_until_the_escape_is_named(tmp_path, field):
    path = saved(tmp_path, "a.csv", f"source,target\n{field},C:\\new\n")
    with pytest.raises(InputError, match=r"line 2: .*--escape"):
        rows(opened(path))
    assert rows(opened(path, escape="\\")) == [(field[1:-1].replace("\\", ""), "C:\\new")]


def test_a_quoted_field_may_end_with_a_backslash(tmp_path):
    assert rows(opened(saved(tmp_path, "a.csv", 'source,target\n"C:\\",b\n'))) == [("C:\\", "b")]


@pytest.mark.parametrize("chunk", [3, 4096])
@pytest.mark.parametrize(("opens", "closes"), [(0, 0), (1, 1), (0, 1)])
def test_stray_quotes_in_a_tsv_do_not_swallow_rows(tmp_path, chunk, opens, closes):
    edges = [[f"a{it}", f"b{it}"] for it in range(5)]
    edges[0][opens], edges[3][closes] = '"open', '12"'
    path = saved(tmp_path, "a.tsv", "".join(f"{a}\t{b}\n" for a, b in [("source", "target"), *edges]))
    with chunks_of(chunk):
        with pytest.raises(InputError, match=r"line 2: .*--quote none"):
            loose_rows(opened(path))
        assert loose_rows(opened(path, quote="none")) == list(map(tuple, edges))
        assert len(loose_rows(opened(path, escape='"'))) == 2


def test_a_tsv_may_have_quoted_line_breaks(tmp_path):
    assert rows(opened(saved(tmp_path, "a.tsv", 'source\ttarget\n1\t"a\nb"\n'))) == [(1, "a\nb")]


@pytest.mark.parametrize(
    ("content", "role", "expected"),
    [
        ("1::101::5\n2::102::3\n", "edges", [(1, 101, 5), (2, 102, 3)]),
        ("1::Up (2009)::A|B\n2::Big::C\n", "table", [(1, "Up (2009)", "A|B"), (2, "Big", "C")]),
        ("2001::1 2001::2\n", "edges", [("2001::1", "2001::2")]),
        ("a::b::c\nd::e::f\n", "vertices", [("a::b::c",), ("d::e::f",)]),
    ],
)
def test_double_colons_are_a_delimiter_only_where_nothing_else_is(tmp_path, content, role, expected):
    assert rows(opened(saved(tmp_path, "a.dat", content), role, header=False)) == expected


def test_movielens_ratings_need_no_option(shared_data):
    graph = shoal.read_graph(shared_data.parent / "cases" / "files" / "ratings.dat")
    assert sorted(graph.components().to_arrow()["id"].to_pylist()) == [1, 2, 101, 102]


def test_text_in_another_encoding_is_not_taken_for_a_long_delimiter(tmp_path):
    with pytest.raises(InputError, match="line 2: the text is not UTF-8"):
        rows(opened(saved(tmp_path, "a.txt", b"1::2\n3\xff\xfe4\n"), delimiter="::"))


def test_a_row_past_the_limit_of_fields_is_refused(tmp_path):
    path = saved(tmp_path, "a.csv", "source,target\n1,2" + "," * (MAX_FIELDS - 2))
    assert rows(opened(path)) == [(1, 2)]
    path = saved(tmp_path, "b.csv", "source,target\n1,2" + "," * (MAX_FIELDS - 1))
    with pytest.raises(InputError, match="line 2: the row has more fields than the limit"):
        rows(opened(path))


@pytest.mark.parametrize("name", ["a.adj", "a.graph"])
def test_a_vertex_may_have_more_neighbours_than_a_row_has_fields(tmp_path, name):
    count = MAX_FIELDS + 1
    leaves = " ".join(map(str, range(2, count + 2)))
    content = f"1 {leaves}\n" if name == "a.adj" else f"{count + 1} {count}\n{leaves}\n" + "1\n" * count
    assert len(rows(opened(saved(tmp_path, name, content)))) == count


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("'a;b;c','d;e'\n", {"quote": "'"}, ("a;b;c", "d;e")),
        ('"a\\";b;",d\n', {"escape": "\\"}, ('a";b;', "d")),
        ('"a;b"\n', {"quote": None}, ('"a', 'b"')),
        ('"a,b"::c\n', {}, ("a,b", "c")),
    ],
)
def test_the_delimiter_is_looked_for_outside_quotes(tmp_path, content, options, expected):
    assert rows(opened(saved(tmp_path, "a.csv", content), header=False, **options)) == [expected]
