import csv
import io
import random
from contextlib import nullcontext

import pyarrow as pa
import pytest
from reading import chunks_of, loose_rows, opened, rows, saved

from shoal.errors import InputError, ShoalWarning
from shoal.formats.text import decoding
from shoal.runtime.engine import Engine

CLEAN = [("ann", "bob", 0.5), ("bob", "cy d", 2.0), ("cy d", "ann", 1234.25)]


@pytest.mark.parametrize("name", ["edges.csv", "edges.txt"])
@pytest.mark.parametrize(
    "content",
    [
        "source,target,weight\nann,bob,0.5\nbob,cy d,2\ncy d,ann,1234.25",
        "\ufeffSOURCE,Target,WEIGHT\r\nann,bob,0.5\r\nbob,cy d,2\r\ncy d,ann,1234.25\r\n",
        "source,target,weight\rann,bob,.5\rbob,cy d,2.\rcy d,ann,1.23425E+03\r",
        "source;target;weight\nann;bob;0,5\nbob;cy d;2\ncy d;ann;1.234,25\n",
        "sep=;\nsource;target;weight\nann;bob;0.5\nbob;cy d;2\ncy d;ann;1234.25\n",
        'source,target,weight\nann,bob,"0,5"\nbob,cy d,2\ncy d,ann,"1234,25"\n',
        "source\ttarget\tweight\nann\tbob\t0,5\nbob\tcy d\t2\ncy d\tann\t1234,25\n",
        'source,target,weight\nann,bob,0.5\nbob,cy d,2\ncy d,ann,"1,234.25"\n',
        "source;target;weight\nann;bob;0,5\nbob;cy d;2\ncy d;ann;1\xa0234,25\n",
        "Ends,,Values\nsource,target,weight\nann,bob,0.5\nbob,cy d,2\ncy d,ann,1234.25\n",
        "source|target|weight\nann|bob|0.5\nbob|cy d|2\ncy d|ann|1234.25\n",
        "My graph,,\n,,\nsource,target,weight\n,,\nann,bob,0.5\n\nbob,cy d,2\ncy d,ann,1234.25\n,,\n \n",
        "Links, all\nOn:,2024-05-01\n\nsource,target,weight\nann,bob,0.5\nbob,cy d,2\ncy d,ann,1234.25\n",
        ' source , "target" ,weight\n "ann" , bob , 0.5\n"bob","cy d","2"\ncy d\t,ann,1234.25 \n',
        "source,target,weight,,\nann,bob,0.5,,\nbob,cy d,2,,\ncy d,ann,1234.25,,\n",
        '# a, "comment\nsource,target,weight\nann,bob,0.5\n% more\nbob,cy d,2\ncy d,ann,1234.25\n',
        '"source" "target" "weight"\n"ann" "bob" 0.5\n"bob"  "cy d" 2\n"cy d" "ann" 1234.25\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, name, content):
    source = opened(saved(tmp_path, name, content))
    assert [name.lower() for name in source.names] == ["source", "target", "weight"]
    assert rows(source) == loose_rows(source) == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        "# c\n%d\n1 2\r\n  3\t \t4 \r#5 6\n\n7  8",
        "1\t2\n3 4\n7\t\t8\n",
        "1, 2\n3, 4\n7, 8\n",
        "1,\t2\n3,\t4\n7,\t8\n",
        "Edges of the karate club\n1 2\n3 4\n7 8\n",
        "Edge list\nfrom to\n1 2\n3 4\n7 8\n",
        "#first,second\n1,2\n3,4\n7,8\n",
        "# long\n" * 20_000 + "1 2\n3 4\n7 8\n",
    ],
    ids=range(8),
)
def test_lists_of_numbers(tmp_path, content):
    assert rows(opened(saved(tmp_path, "edges", content))) == [(1, 2), (3, 4), (7, 8)]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("1 2 0,5\n3 4 1,5\n", (1, 2, 0.5)),
        ("1;2;0,5\n3;4;1,5\n", (1, 2, 0.5)),
        ("1,2,a;b\n3,4,c;d\n", (1, 2, "a;b")),
        ("Doe, Jo\tRoe, Al\t1\nRoe, Al\tPoe, Ed\t2\n", ("Doe, Jo", "Roe, Al", 1)),
        ("New York,Los Angeles,1\nLos Angeles,San Jose,2\n", ("New York", "Los Angeles", 1)),
        ("a,b c 1\nd e 2\nf g 3\n", ("a,b", "c", 1)),
        ('"Al" Y\t5" pipe\t1\nb\tc\t2\n', ('"Al" Y', '5" pipe', 1)),
        ("1\t\t5\n2\t3\t6\n", (1, None, 5)),
    ],
)
def test_the_delimiter_is_told_from_other_punctuation(tmp_path, content, first):
    source = opened(saved(tmp_path, "edges.txt", content))
    assert rows(source)[0] == first
    assert not source.reading.named


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["9007199254740992", "9007199254740993"], [2**53, 2**53 + 1]),
        (["-1", str(-(2**63)), str(2**63 - 1)], [-1, -(2**63), 2**63 - 1]),
        (["0", str(2**64 - 1)], [0, 2**64 - 1]),
        (["1", "2.5", "inf", "1e3"], [1.0, 2.5, float("inf"), 1000.0]),
        (["9007199254740992", "0.5"], [2.0**53, 0.5]),
        *((["7", odd], None) for odd in ["007", "+7", "-0", "0x10", "-", "nan", "NA", "null", "C#", "1e999"]),
        *((["7", str(big)], None) for big in [2**64, 2**64 + 4, 10**20, 2**127, -(2**63) - 1]),
        (["-1", str(2**63)], None),
        (["9007199254740993", "0.5"], None),
        (["007", "0.5"], None),
    ],
)
@pytest.mark.parametrize("chunk", [4, 4096])
def test_no_value_is_changed_by_its_type(tmp_path, values, expected, chunk):
    path = saved(tmp_path, "t.csv", "id,score\n" + "".join(f"{value},0.5\n" for value in values))
    with chunks_of(chunk):
        source = opened(path, "table")
        found = [row[0] for row in rows(source)]
        assert [(type(it), it) for it in found] == [(type(it), it) for it in expected or values]
        assert [str(row[0]) for row in loose_rows(source)] == values


def test_a_padded_id_after_a_million_integers_makes_the_column_text(tmp_path):
    source = opened(saved(tmp_path, "e.txt", "7 1234567\n" * 1_000_000 + "007 1\n"))
    assert source.schema.types == [pa.string(), pa.int64()]
    first, *_, last = source.loose_batches(["column0"], ids=["column0"])
    assert (first[0][0].as_py(), last[0][-1].as_py()) == (7, "007")
    assert source.locate(1_000_000).endswith("e.txt, line 1000001")


def test_words_for_missing_values_are_ids(tmp_path):
    source = opened(saved(tmp_path, "e.txt", "# c\nNA null 1\nnan C# 2\nx %y 3\n"))
    assert loose_rows(source) == [("NA", "null", 1), ("nan", "C#", 2), ("x", "%y", 3)]


def test_an_empty_or_missing_field_is_a_null_that_can_be_located(tmp_path):
    source = opened(saved(tmp_path, "e.csv", '# c\nsrc,dst\n"a\r\nb",c\n\n,\nd,\n,e\nf\n'))
    assert loose_rows(source) == [("a\r\nb", "c"), ("d", None), (None, "e"), ("f", None)]
    assert [source.locate(row).rpartition(" ")[2] for row in range(4)] == ["3", "7", "8", "9"]


@pytest.mark.parametrize("content", ["1\n2 3\n4 5\n", "1,\n2,3\n4,5\n", "a,,1\nb,c,2\n", "a\nb,c,2\nd,e,3\n"])
def test_a_first_row_without_its_target_is_no_title(tmp_path, recwarn, content):
    assert loose_rows(opened(saved(tmp_path, "e.txt", content)))[0][1] is None


@pytest.mark.parametrize(
    "content",
    [
        "pear,fig\nkiwi,fig\n",
        "node1,node2\nnode2,node3\n",
        "to,be\nor,not\n",
        "source,a\na,sink\n",
        "a,b,NA\nc,d,1\n",
    ],
)
def test_text_above_text_is_an_edge_with_a_warning(tmp_path, content):
    path = saved(tmp_path, "e.csv", content)
    with pytest.warns(ShoalWarning, match="line 1.*--header"):
        assert len(rows(opened(path))) == 2
    assert len(rows(opened(path, header=False))) == 2
    assert len(rows(opened(path, header=True))) == 1


def test_text_above_text_in_other_roles(tmp_path):
    path = saved(tmp_path, "t.csv", "name,city\nann,rome\n")
    table = opened(path, "table")
    assert (table.names, table.reading.header_guessed) == (["name", "city"], True)
    with pytest.warns(ShoalWarning, match="read as a vertex"):
        assert len(rows(opened(path, "vertices"))) == 2
    named = opened(path, "vertices", expected=["Name"])
    assert (rows(named), named.reading.header_guessed) == ([("ann", "rome")], False)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("who,whom,cost\nann,bob,2\n", ["who", "whom", "cost"]),
        (",From,To\n0,ann,bob\n", ["Unnamed: 0", "From", "To"]),
        ("#,source,target\n1,ann,bob\n", ["#", "source", "target"]),
        ("a,A,a\n1,2,3\n", ["a", "A_1", "a_2"]),
        ("# from to cost\n1 2 3\n", ["column0", "column1", "column2"]),
    ],
)
def test_header_names(tmp_path, content, names):
    source = opened(saved(tmp_path, "e.txt", content))
    assert (source.names, len(rows(source))) == (names, 1)


def test_a_comment_is_the_header_if_it_has_the_columns_asked_for(tmp_path):
    source = opened(saved(tmp_path, "e.txt", "# Notes\n# A B\n1 2\n"), expected=["b", "a"])
    assert (source.names, rows(source)) == (["A", "B"], [(1, 2)])


def test_a_list_of_vertices_keeps_spaces_in_names(tmp_path):
    source = opened(saved(tmp_path, "v.txt", "id\nNew York\nRome\n"), "vertices")
    assert rows(source) == [("New York",), ("Rome",)]


@pytest.mark.parametrize("header", ["", "src,dst,w\n"])
def test_csv_rows_that_start_with_a_comment_mark_are_kept(tmp_path, header):
    path = saved(tmp_path, "tags.csv", f"{header}#py,#c,1\nann,#py,2\n#note\n%41,b,3\n")
    with pytest.warns(ShoalWarning, match="are read as rows"):
        assert rows(opened(path)) == [("#py", "#c", 1), ("ann", "#py", 2), ("%41", "b", 3)]


@pytest.mark.parametrize(
    "content",
    [
        "a b 1\n#c d 2\n",
        "#c d 2\na b 1\n",
        "1,2\n#3,4\n",
        "#3,4\n1,2\n",
        "a,b,1\n% of all,c,2\n",
        "% of all,c,2\na,b,1\n",
    ],
)
def test_a_comment_that_looks_like_a_row_is_mentioned(tmp_path, content):
    with pytest.warns(ShoalWarning, match="skipped as comments"):
        assert len(rows(opened(saved(tmp_path, "e.txt", content)))) == 1


def test_marked_lines_are_rows_where_ids_have_marks(tmp_path):
    path = saved(tmp_path, "tags.txt", "# from to\nann #py\n#py #c\n#c bob\n")
    with pytest.warns(ShoalWarning, match="line 3.*are read as rows"):
        assert rows(opened(path, header=False)) == [("ann", "#py"), ("#py", "#c"), ("#c", "bob")]


def test_a_spreadsheets_error_among_numbers_is_no_comment(tmp_path):
    with pytest.warns(ShoalWarning, match="line 3.*are read as rows"):
        assert rows(opened(saved(tmp_path, "e.csv", "src,dst\n1,a\n#N/A,b\n"))) == [("1", "a"), ("#N/A", "b")]


def test_empty_quotes_are_null_where_every_field_is_quoted(tmp_path):
    path = saved(tmp_path, "t.csv", '"id","mail"\n"1",""\n"",""\n"2","b"\n')
    assert rows(opened(path, "table")) == [(1, None), (2, "b")]


@pytest.mark.parametrize("second", ["src,dst", '"src","dst"'])
def test_files_joined_end_to_end_lose_their_second_header(tmp_path, second):
    path = saved(tmp_path, "e.csv", f"\ufeffsrc,dst\n1,2\n\ufeff{second}\n3,4\n")
    with pytest.warns(ShoalWarning, match="line 3.*repeat the header"):
        assert rows(opened(path)) == [(1, 2), (3, 4)]


def test_a_mark_that_may_group_thousands_is_not_guessed_silently(tmp_path):
    path = saved(tmp_path, "e.csv", "src;dst;weight\n1;2;1.234\n")
    for read in (rows, loose_rows):
        with pytest.raises(InputError, match=r"line 2: 1\.234.*--decimal"):
            read(opened(path))
    assert rows(opened(path, decimal=",")) == [(1, 2, 1234)]
    assert rows(opened(path, decimal=".")) == [(1, 2, 1.234)]


def test_a_bad_weight_among_decimal_commas_is_the_only_one_that_is_no_number(tmp_path):
    assert loose_rows(opened(saved(tmp_path, "e.csv", "1;2;0,5\n1;2;a,b\n"))) == [
        (1, 2, "0.5"),
        (1, 2, "a,b"),
    ]


def test_a_list_beside_decimal_points_stays_text(tmp_path):
    assert rows(opened(saved(tmp_path, "t.csv", 'id,tags,x\n1,"3,15",0.5\n'), "table")) == [(1, "3,15", 0.5)]


def test_whole_ids_written_with_a_point_are_mentioned(tmp_path):
    with pytest.warns(ShoalWarning, match="line 1: ids such as 7.0"):
        assert loose_rows(opened(saved(tmp_path, "e.csv", "1,2.0\n2,1.0\n"))) == [(1, "2.0"), (2, "1.0")]


def test_ids_with_grouped_thousands_are_mentioned(tmp_path):
    with pytest.warns(ShoalWarning, match="ids such as"):
        assert loose_rows(opened(saved(tmp_path, "e.csv", '1,2\n"1,500",1\n'))) == [("1", 2), ("1,500", 1)]


def test_a_decimal_comma_may_first_appear_late(tmp_path):
    assert loose_rows(opened(saved(tmp_path, "e.csv", "1;2;3\n" * 500 + "1;2;0,5\n")))[-1] == (1, 2, 0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("src,dst\n1,2\n3,4,5\n", "line 3: the row has more fields"),
        ("1 2\n" * 300 + "3 4 5\n", "line 301: the row has more fields"),
        ('src,dst\n1,2\n"3,4\n5,6\n', "line 3: a quote"),
        ('src,dst\n"1,2\n3,"4\n5,6\n', "line 2: a quote"),
        ("src,dst\na,b\nz\xe9,c\n".encode("latin-1"), "line 3: .*--encoding"),
        ("src,dst,co\xfbt\na,b,1\n".encode("latin-1"), "line 1: .*--encoding"),
        ("src,dst\na,b\n".encode("utf-16"), "--encoding"),
    ],
    ids=range(7),
)
def test_bad_text_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"e.csv.*{message}"):
        rows(opened(saved(tmp_path, "e.csv", content)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_named_encoding(tmp_path, encoding):
    path = saved(tmp_path, "e.csv", "src,dst\nzoë,€\r\nb,c".encode(encoding))
    with chunks_of(3):
        assert rows(opened(path, encoding=encoding)) == [("zoë", "€"), ("b", "c")]


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="line 3: the line is longer than the limit of 1 MiB"):
        rows(opened(saved(tmp_path, "e.txt", "1 2\n3 4\n5 " + "6" * (1 << 20) + "\n")))


def test_names_and_types(tmp_path):
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    path = saved(tmp_path, "t.csv", f"7,{uuid},+1,2024-05-01\n8,,02,\n")
    types = {"A": "varchar", "b": "uuid", "c": pa.int8(), "d": "date"}
    source = opened(path, "table", names=["a", "b", "c", "d"], types=types)
    assert source.schema.types == [pa.string(), pa.uuid(), pa.int8(), pa.date32()]
    assert [tuple(map(str, row)) for row in loose_rows(source)] == [
        ("7", uuid, "1", "2024-05-01"),
        ("8", "None", "2", "None"),
    ]
    with pytest.raises(InputError, match="line 1: '2024-05-01' in column 'column3' cannot be read as int64"):
        rows(opened(path, "table", types={"column3": int}))
    with pytest.raises(InputError, match="has 4 columns, but 2 names"):
        opened(path, "table", names=["a", "b"])
    with pytest.raises(InputError, match="has no column 'z'"):
        opened(path, "table", types={"z": "string"})


@pytest.mark.parametrize(("content", "names"), [("", 2), ("# nothing\n\n", 2), ("from,to,weight\n", 3)])
def test_a_file_without_rows(tmp_path, content, names):
    with pytest.warns(ShoalWarning, match="e.csv is empty") if names == 2 else nullcontext():
        source = opened(saved(tmp_path, "e.csv", content))
    assert (len(source.names), rows(source), loose_rows(source)) == (names, [], [])


@pytest.mark.parametrize("seed", range(40))
def test_what_the_csv_module_writes_is_read_back_for_any_chunk_size(tmp_path, seed):
    chance = random.Random(seed)

    def cell():
        return "<" + "".join(chance.choices('ab,;\t"\n\r #é7', k=chance.randrange(6))) + ">"

    table = [(cell(), cell(), chance.randrange(-(2**63), 2**63)) for _ in range(chance.randrange(1, 40))]
    lines = io.StringIO()
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(lines, delimiter=chance.choice(",;\t"), quoting=quoting)
    writer.writerow(["source", "target", "n"])
    writer.writerows(table[:-1])
    last_line = len(lines.getvalue().splitlines()) + 1
    writer.writerow(table[-1])
    with chunks_of(chance.choice([1, 2, 7, 30, 200])), Engine(workers=chance.choice([1, 3])):
        source = opened(saved(tmp_path, "e.csv", lines.getvalue()))
        assert rows(source) == table
        assert source.locate(len(table) - 1).endswith(f"line {last_line}")


@pytest.mark.parametrize("seed", range(20))
def test_whitespace_lists_agree_with_split_for_any_chunk_size(tmp_path, seed):
    chance = random.Random(seed)

    def gap(least):
        return "".join(chance.choices(" \t", k=chance.randint(least, 3)))

    def line():
        ends = [chance.randrange(10 ** chance.randint(1, 19)) for _ in range(2)]
        return chance.choice(
            [f"{gap(0)}{ends[0]}{gap(1)}{ends[1]}{gap(0)}"] * 4 + ['# a, "b', "%1 2", gap(0)]
        )

    content = "".join(line() + chance.choice(["\n", "\r\n", "\r"]) for _ in range(60))
    listed = [it.split() for it in content.splitlines() if it.strip() and it[0] not in "#%"]
    with chunks_of(chance.choice([1, 5, 64])):
        assert loose_rows(opened(saved(tmp_path, "e.txt", content))) == [tuple(map(int, it)) for it in listed]
