"""Damaged files give rows or a ShoalError, and sound ones give the rows that were written."""

import csv
import gzip
import io
import random
from datetime import datetime

import pyarrow as pa
import pyarrow.orc
import pytest
import xlsxwriter
from effort import scaled
from reading import chunks_of, loose_rows, opened, rows, saved, shipped

from shoal.errors import ShoalError
from shoal.runtime.engine import Engine


def _orc():
    pyarrow.orc.write_table(pa.table({"source": [1, 2], "target": ["a", None]}), file := io.BytesIO())
    return file.getvalue()


def _workbook():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.set_properties({"created": datetime(2024, 5, 1)})
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["source", 1, 2])
        sheet.write_column(0, 1, ["target", "a", 0.5])
    return file.getvalue()


SEEDS = {
    "a.csv": b'Title,,\nsource,target,weight\n1,"a ""b""\nc",0.5\n#x,y,1\n-7,007,\n',
    "b.csv": b"1;2;0,5\r\n3;4;1.234,5\r\n",
    "c.csv": b'source,target\n"5\\" a",\'b\'\n"c\\\\",d\n',
    "a.dat": b'1::2::"a::b"\n3::4::c\n',
    "a.col": b"p edge 3 4\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n",
    "a.tsv": b"id\tname\n1\tx y\n2\t\n",
    "a.txt": b"# c\n1 2 3\n4\t5  6\n%\n18446744073709551615 0 1\n",
    "networkx.txt": b"0 1 {'weight': 4}\n1 a {}\na 2 {'weight': 0.5, 'x': ['y']}\n",
    "counts.txt": b"4 3\n1 2 5\n2 3 6\n3 4 7\n",
    "r.txt": b'"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n"3" "c" 7\n',
    "a.mtx": b"%%MatrixMarket matrix coordinate integer skew-symmetric\n% c\n3 3 2\n2 1 5\n3 2 1\n",
    "a.graph": b"3 2 111 1\n1 1 2 5\n1 2 1 5 3 6\n% c\n1 3 2 6\n",
    "b.graph": b"4 1\n2\n1\n\n\n",
    "a.gr": b"c x\np sp 3 2\nn 1 s\na 1 2 5\na 2 3 1\n",
    "out.a": b"% bip positive\n% 2 2 2\n1 1 2 9\n2 2 1 9\n",
    "a.e": b"1 2 0.5\n2 3 1\n",
    "a.adj": b"1: 2 3\na:\n2: 1\n",
    "a.jsonl": b'{"source": 1, "target": "a", "w": 0.5}\n{"source": 2, "target": null, "x": [true]}\n',
    "a.txt.gz": gzip.compress(b"1 2\n3 4\n", mtime=0),
    "a.sif": b"a pp b c\nd\n1 pd 2\n",
    "b.sif": b"a b\tpp\tc\t\nd\n",
    "a.nt": b'# c\n<a> <p> _:b .\n_:b <p> "x\\""@en .\n<\\u00e9> <p> <a> . # c\n',
    "a.net": b'*Vertices 3 1\n1 "a" 0.1 0.2 box ic Red\n*Arcs :1 "r"\n1 2 0.5\n'
    b"*Arcslist\n2 1 3\n*Matrix\n0 1\n",
    "a.gml": b'graph [ directed 1\nnode [ id 1 label "a" ]\nnode [ id 2 x [ y 1 ] ]\n'
    b"edge [ source 1 target 2 ] ]",
    "a.graphml": b'<graphml><key id="w" for="edge" attr.type="long"><default>1</default></key><graph>'
    b'<node id="1"/><edge source="1" target="9"><data key="w">10</data></edge></graph></graphml>',
    "a.gexf": b'<gexf><graph><attributes class="node"><attribute id="0" title="a" type="long"/></attributes>'
    b'<nodes><node id="1"><attvalues><attvalue for="0" value="9"/></attvalues></node></nodes>'
    b'<edges><edge source="1" target="9" weight="0.1"/></edges></graph></gexf>',
    "a.orc": _orc(),
    "a.xlsx": _workbook(),
}
PIECES = [
    *(bytes([byte]) for byte in b'\n\r\t ,;|"#%:-+.019acenp{}[]\\\0\xff'),
    *(
        b"\r\n",
        b'""',
        b"\xef\xbb\xbf",
        b"9" * 19,
        b"9" * 5000,
        b"1e999",
        b"nan",
        b"\\ud800",
        "²٣\x85".encode(),
    ),
]
OPTIONS = [
    *[{}] * 8,
    {"header": True},
    {"header": False},
    {"delimiter": ","},
    {"delimiter": "#"},
    {"delimiter": "::"},
    {"quote": None},
    {"quote": "'"},
    {"escape": "\\"},
    {"skip_rows": 1},
    {"skip_rows": 3},
    {"decimal": ","},
    {"encoding": "utf-16"},
    {"format": "lines"},
    {"names": ["a", "b", "c"]},
    {"types": {"source": "uuid"}},
    {"types": {"target": "int32"}},
    {"origin": True},
    {"expected": ["x", "y"]},
]


def damaged(chance, content):
    for _ in range(chance.choice([1, 1, 2, 4, 12])):
        start = chance.randrange(len(content) + 1)
        end = start + chance.choice([0, 0, 1, 1, 3, 10, 1000])
        content = (
            content[:start]
            + chance.choice([b"", content[start:end] * 2, *chance.sample(PIECES, 4)])
            + content[end:]
        )
    return content


@pytest.mark.filterwarnings("ignore::shoal.errors.ShoalWarning")
@pytest.mark.parametrize("name", SEEDS)
def test_any_input_gives_the_same_rows_for_any_chunk_size_or_an_error(tmp_path, name):
    def outcome(path, role, options, chunk):
        try:
            with chunks_of(chunk):
                source = opened(path, role, **options)
                table = rows(source)
                assert len(loose_rows(source)) == len(table)
                vertices = source.vertices()
                return repr(
                    (sorted(map(repr, table)), table and source.locate(0), vertices and rows(vertices))
                )
        except ShoalError as error:
            assert name in str(error)
            return None

    with Engine(workers=1, memory="1MB"):
        for seed in range(scaled(200)):
            chance = random.Random(f"{name} {seed}")
            content = damaged(chance, SEEDS[name])
            case = (
                saved(tmp_path, name, content),
                chance.choice(["table", "edges", "vertices"]),
                chance.choice(OPTIONS),
            )
            assert outcome(*case, chance.choice([3, 16])) == outcome(*case, 4096), content


@pytest.mark.parametrize("delimiter", [",", "\t", "::", "|~|", "§"])
@pytest.mark.parametrize(("quote", "escape"), [('"', '"'), ("'", "'"), ('"', "\\"), ("'", "^"), (None, None)])
def test_what_the_csv_module_writes_is_read_back_whole_and_in_splits(tmp_path, delimiter, quote, escape):
    letters = ["a", "é", "7", "\\", "^", '"', "'", *([delimiter, "\n", "\r\n", " ", ":"] if quote else [])]

    def line(cells, end):
        """The module has no long delimiters, so it writes one field at a time."""
        fields = []
        for cell in cells:
            csv.writer(
                written := io.StringIO(),
                quoting=csv.QUOTE_ALL if quote else csv.QUOTE_NONE,
                quotechar=quote,
                doublequote=escape == quote,
                escapechar=None if escape == quote else escape,
            ).writerow([cell])
            fields.append(written.getvalue().removesuffix("\r\n"))
        return delimiter.join(fields) + end

    with Engine(workers=1, memory="1MB"):
        for seed in range(scaled(20)):
            chance = random.Random(f"{delimiter} {quote} {escape} {seed}")
            table = [
                tuple("".join(chance.choices(letters, k=chance.randint(1, 6))) for _ in "xyz")
                for _ in range(chance.randint(1, 40))
            ]
            end = chance.choice(["\n", "\r\n"])
            junk = ["".join(chance.choices("\"',\\a #", k=3)) + end for _ in range(chance.randrange(4))]
            lines = [*junk, *(line(cells, end) for cells in ["xyz", *table])]
            path = saved(tmp_path, "a.csv", "".join(lines))
            options = {"delimiter": delimiter, "quote": quote, "escape": escape, "skip_rows": len(junk)}
            with chunks_of(chance.choice([3, 16, 4096])):
                source = opened(path, "table", header=True, types=dict.fromkeys("xyz", "string"), **options)
                assert rows(source) == table, lines
                assert [row for it in shipped(source, chance.randint(2, 9)) for row in rows(it)] == table
                last_line = 1 + "".join(lines[:-1]).count("\n")
                assert source.locate(len(table) - 1) == f"{path}, line {last_line}"
