"""Streaming jobs against `mapper | LC_ALL=C sort | reducer`, and against Hadoop's documented examples."""

import bz2
import gzip
import io
import os
import shlex
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from processes import notes, until

import shoal
from shoal.errors import InputError, ProgramError
from shoal.mapreduce.compat.streaming.arguments import LaunchError
from shoal.mapreduce.compat.streaming.run import run

WORDS = """awk '{ for (i = 1; i <= NF; i++) print $i "\\t1" }'"""
SUMS = """awk '{ w = $1 "" } NR > 1 && w != k { print k "\\t" n; n = 0 } { k = w; n += $2 }
    END { print k "\\t" n }'"""
LIB = "org.apache.hadoop.mapred.lib"
ADDRESSES = b"11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n11.14.2.2\n"
DOTTED = "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=4"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parts(folder="out"):
    assert Path(folder, "_SUCCESS").read_bytes() == b""
    return [path.read_bytes() for path in sorted(Path(folder).glob("part-*"))]


def job(options, *more, text=None):
    """The part files. The input is `in`."""
    if text is not None:
        Path("in").write_bytes(text)
    run(["-input", "in", "-output", "out", "-cmdenv", "LC_ALL=C", *shlex.split(options), *more])
    return parts()


def shell(pipeline):
    variables = os.environ | {"LC_ALL": "C"}
    return subprocess.run(pipeline, shell=True, check=True, capture_output=True, env=variables).stdout


def command(options, **more):
    words = [sys.executable, "-m", "shoal", "streaming", *shlex.split(options)]
    return subprocess.run(words, capture_output=True, text=True, timeout=90, **more)


@pytest.fixture
def books(shared_data):
    Path("in").symlink_to(shared_data / "text")


@pytest.mark.parametrize(
    ("mapper", "reducer"), [("cat", "cat"), ("tr -s ' ' '\\n'", "uniq -c")], ids=["sort", "count"]
)
def test_books_come_out_as_from_a_pipeline(books, mapper, reducer):
    expected = shell(f"cat in/* | {mapper} | sort | {reducer}")
    assert job("-mapper", mapper, "-reducer", reducer) == [expected]


def test_a_combiner_with_little_memory_and_three_reducers(books):
    counting = "echo reporter:counter:runs,combiner,1 >&2"
    Path("sums").write_text(f"{counting}\nexec {SUMS}\n")  # it needs no #! line
    options = "-input in -output out -cmdenv LC_ALL=C -file sums -combiner sums -numReduceTasks 3"
    with shoal.Engine(memory="16MB", workers=2):
        counters = run([*options.split(), "-mapper", WORDS, "-reducer", SUMS])
    found = [part.split(b"\n")[:-1] for part in parts()]
    assert len(found) == 3
    assert all(lines and lines == sorted(lines) for lines in found)
    expected = shell(f"cat in/* | {WORDS} | sort | {SUMS}").split(b"\n")[:-1]
    assert sorted(line for lines in found for line in lines) == expected
    assert counters["runs", "combiner"] > 3


def test_every_byte_passes_through():
    text = b"\xef\xbb\xbfb\r\n\n\t\na\t\na\n" + bytes(range(256)) + b"\nlast"
    assert job("-mapper cat -reducer NONE", text=text) == [text + b"\n"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", b"a,b,c\ta\na,z\nb\n"),
        (f"-mapper {LIB}.IdentityMapper -reducer {LIB}.IdentityReducer -inputformat TextInputFormat "
         "-outputformat org.apache.hadoop.mapred.TextOutputFormat -io text", b"a,b,c\ta\na,z\nb\n"),
        ("-D stream.map.output.field.separator=, -reducer cat", b"a\tb,c\ta\na\tz\nb\n"),
        ("-Dstream.map.output.field.separator=, -jobconf stream.num.map.output.key.fields=2 "
         "-D stream.reduce.input.field.separator=:: -combiner cat -reducer cat "
         "-D stream.reduce.output.field.separator=:: -D mapred.textoutputformat.separator==",
         b"a,b=c\ta\na,z\nb\n"),
        ("-D stream.reduce.output.field.separator=, -D stream.num.reduce.output.key.fields=2 -reducer cat",
         b"a,b\tc\ta\na,z\nb\n"),
        ("-D mapred.reduce.tasks=0 -D mapreduce.output.textoutputformat.separator=;", b"b\na,z\na,b,c;a\n"),
        ("-inputformat KeyValueTextInputFormat -D key.value.separator.in.input.line=, "
         "-D stream.map.input.field.separator=+ -mapper cat -reducer NONE", b"b\na+z\na+b,c\ta\n"),
    ],
)  # fmt: skip
def test_separators(options, expected):
    assert job(options, text=b"b\na,z\na,b,c\ta\n") == [expected]


def test_the_partitioner_gives_hadoops_part_files():
    options = "-D map.output.key.field.separator=. -D mapred.text.key.partitioner.options=-k1,2"
    found = job(
        f"{DOTTED} {options} -numReduceTasks 3 -partitioner {LIB}.KeyFieldBasedPartitioner", text=ADDRESSES
    )
    # In Java, "11.11".hashCode() is 46758062, and the next two are 1 and 3 more.
    assert found == [b"11.12.1.1\n11.12.1.2\n", b"", b"11.11.4.1\n11.14.2.2\n11.14.2.3\n"]


@pytest.mark.parametrize(
    ("chooser", "options"),
    [
        ("mapred.output.key.comparator.class", "mapred.text.key.comparator.options"),
        ("mapreduce.job.output.key.comparator.class", "mapreduce.partition.keycomparator.options"),
    ],
)
def test_the_comparator_keeps_keys_that_tie(chooser, options):
    chosen = f"-D {chooser}={LIB}.KeyFieldBasedComparator -D {options}=-k2,2nr"
    found = job(f"{DOTTED} {chosen} -D mapreduce.map.output.key.field.separator=.", text=ADDRESSES)
    assert found == [b"11.14.2.2\n11.14.2.3\n11.12.1.1\n11.12.1.2\n11.11.4.1\n"]


def test_aggregate():
    cases = {
        "DoubleValueSum:large": ("1e7 2500000.0", "1.25E7"),
        "DoubleValueSum:small": ("1 2", "3.0"),
        "LongValueMax:max": ("9 10 -3", "10"),
        "LongValueMin:min": ("9 10 -3", "-3"),
        "LongValueSum:a:b": ("9 10 -3", "16"),
        "StringValueMax:last": ("9 10 b", "b"),
        "StringValueMin:first": ("9 10 b", "10"),
        "UniqValueCount:distinct": ("x y x z y x", "3"),
        "ValueHistogram:spread": ("x y\t2 y", "2\t1\t3\t3\t2.0\t1.0"),
    }
    lines = [f"{key}\t{value}\n" for key, (values, _) in cases.items() for value in values.split(" ")]
    Path("in").mkdir()
    for half in (0, 1):
        Path(f"in/{half}").write_text("".join(lines[half::2]))
    expected = "".join(f"{key.partition(':')[2]}\t{report}\n" for key, (_, report) in cases.items())
    assert job("-mapper cat -reducer aggregate") == [expected.encode()]


@pytest.mark.parametrize(
    ("codec", "ending", "unpack"), [("Gzip", "gz", gzip.decompress), ("BZip2", "bz2", bz2.decompress)]
)
def test_compressed_input_and_output(codec, ending, unpack):
    chosen = f"-D mapred.output.compression.codec=org.apache.hadoop.io.compress.{codec}Codec"
    job(f"{chosen} -D mapreduce.output.fileoutputformat.compress=true", text=gzip.compress(b"b\na\n"))
    assert unpack(Path(f"out/part-00000.{ending}").read_bytes()) == b"a\nb\n"


def test_inputs_and_variables(tmp_path):
    for name in ("d/a", "d/_hidden", "d/.hidden", "g1", "g2", "x", "y", "z"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("line\n")
    shown = "sh -c 'echo $map_input_file $mapreduce_map_input_length $mapred_task_partition $my_own_one $V'"
    inputs = ["-input", "d,g*", "{x,y}", "-input", f"file://{tmp_path}/z"]
    settings = ["-D", "my.own-one=1", "-cmdenv", "V=a b=c", "-reducer", "NONE"]
    run([*inputs, "-output", "new/out", "-mapper", shown, *settings])
    names = enumerate(["d/a", "g1", "g2", "x", "y", "z"])
    assert parts("new/out") == [f"{tmp_path}/{name} 5 {at} 1 a b=c\n".encode() for at, name in names]


def test_no_shell_and_no_output_from_idle_reducers():
    found = job("-numReduceTasks 2 -mapper 'echo $HOME | *' -reducer \"sh -c 'cat; echo end'\"", text=b"")
    assert sorted(found) == [b"", b"$HOME | *\nend\n"]


def tar_of(*members):
    """Each is a name and bytes, or a name, a type of link and its target."""
    with tarfile.open("a.tgz", "w:gz") as archive:
        for name, *rest in members:
            member, contents = tarfile.TarInfo(name), b""
            if len(rest) == 2:
                member.type, member.linkname = rest
            else:
                contents, member.size = rest[0], len(rest[0])
            archive.addfile(member, io.BytesIO(contents))


def test_shipped_files_and_killed_workers(place, tmp_path):
    """On Ray, each program kills its worker once, after it has counted. One machine needs no workers."""
    Path("bin").mkdir()
    Path("bin/step").write_text(
        "#!/bin/sh\n"
        'test ! -e mine && touch mine && pwd >> "$LOGS/folders" || exit 1\n'
        'cat; test "$1" = combine || cat renamed tree/inner/leaf a.tgz/link zipped/z\n'
        'echo "reporter:counter:runs,$1,2" >&2\n'
        f'if test {place} = ray && mkdir "$LOGS/$1"; then kill -9 $PPID; fi\n'
    )
    Path("tree/inner").mkdir(parents=True)
    Path("tree/inner/leaf").write_text("2\n")
    Path("one").write_text("1\n")
    Path("in").write_text("0\n")
    tar_of(("sub/t", b"3\n"), ("link", tarfile.SYMTYPE, "sub/t"), ("python", tarfile.SYMTYPE, sys.executable))
    with zipfile.ZipFile("a.jar", "w") as archive:
        archive.writestr("z", "4\n")
    steps = "-mapper 'bin/step map' -combiner 'step combine' -reducer './step reduce'"
    files = "-file bin/step -files one#renamed,tree -archives a.tgz,a.jar#zipped"
    counters = run(shlex.split(f"-input in -output out {steps} {files} -cmdenv LOGS={tmp_path}"))
    assert parts() == [b"0\n1\n2\n3\n4\n1\n2\n3\n4\n"]
    assert counters == {("runs", role): 2 for role in ("map", "combine", "reduce")}
    folders = notes(Path("folders"))
    assert len(set(folders)) == len(folders) >= (4 if place == "ray" else 3)
    until(lambda: not any(map(os.path.exists, folders)))


@pytest.mark.parametrize("way", ["dots", "symbolic link", "hard link", "zip"])
def test_archives_stay_in_their_folder(way, tmp_path):
    (kept := tmp_path / "kept").write_text("mine")
    climbing = "../" * 20 + str(kept)[1:]
    if way == "zip":
        with zipfile.ZipFile("a.tgz", "w") as archive:
            archive.writestr(climbing, "lost")
    else:
        link = [("link", tarfile.SYMTYPE if way == "symbolic link" else tarfile.LNKTYPE, climbing)]
        tar_of(*([(climbing, b"lost")] if way == "dots" else [*link, ("link", b"lost")]))
    with pytest.raises(InputError, match=r"cannot unpack a\.tgz.*outside"):
        job("-archives a.tgz -mapper cat", text=b"x\n")
    assert kept.read_text() == "mine"


def test_programs_that_talk_much_or_read_nothing():
    Path("in").write_bytes(b"a line of input\n" * 60_000)
    noisy = "sh -c 'yes reporter:counter:g,n,1 | head -n 50000 >&2; yes | head -c 2000000 >&2; seq 99999'"
    counters = run(["-input", "in", "-output", "out", "-mapper", noisy, "-reducer", "head -n 2"])
    assert (parts(), counters) == ([b"1\n10\n"], {("g", "n"): 50_000})


def test_a_failure_can_be_allowed():
    assert job("-mapper 'grep z' -D stream.non.zero.exit.is.failure=false", text=b"a\n") == [b""]


@pytest.mark.filterwarnings("ignore:.*has checkpoints of other input")
def test_a_rerun_goes_on_from_the_mappers_unless_a_shipped_file_changed(tmp_path):
    def attempt(reducer):
        with shoal.Engine(checkpoints="kept"):
            mapper = f"sh -c 'echo run >> {tmp_path}/runs; cat side'"
            return job("-file side -mapper", mapper, "-reducer", reducer)

    Path("in").write_text("x\n")
    for text in ("old\n", "new\n"):
        Path("side").write_text(text)
        with pytest.raises(ProgramError):
            attempt("false")
    assert attempt("cat") == [b"new\n"]
    assert len(notes(Path("runs"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-mapper com.example.WordMapper", "-mapper: .* Java class com.example.WordMapper"),
        ("-reducer com.example.IdentityReducer", "Java class com.example.IdentityReducer"),
        (f"-partitioner {LIB}.TotalOrderPartitioner", "-partitioner: .*TotalOrderPartitioner"),
        (f"-inputformat {LIB}.NLineInputFormat", "NLineInputFormat"),
        ("-outputformat SequenceFileOutputFormat", "SequenceFileOutputFormat"),
        ("-D mapred.output.value.groupfn.class=a.B", "groupfn.class: .* a.B"),
        ("-D mapred.output.compress=true", "DefaultCodec; it can be GzipCodec"),
        ("-D mapred.output.compress=yes", "neither true nor false"),
        ("-D textinputformat.record.delimiter=x", "record.delimiter 'x' is not supported"),
        ("-D stream.map.input.ignoreKey=false", "ignoreKey"),
        ("-D stream.map.output.field.separator=", "is empty"),
        ("-D stream.num.map.output.key.fields=0", "at least 1"),
        ("-partitioner KeyFieldBasedPartitioner -D mapred.text.key.partitioner.options=-k1f", "has -k1f"),
        ("-io typedbytes", "-io 'typedbytes' is not supported"),
        ("-inputreader StreamXmlRecordReader", "-inputreader is not supported"),
        ("-numReduceTasks many", "-numReduceTasks 'many' is not a whole number"),
        ("-mapper python map.py", "unexpected argument 'map.py'"),
        ("-mapper a -mapper b", "given twice"),
        ("-mapper ''", "-mapper is empty"),
        ("-maper cat", "no option -maper"),
        ("-cmdenv X", "NAME=VALUE"),
        ("-reducer", "needs a value"),
        ("-file absent", "cannot ship absent"),
        ("-files in#../x", "not a plain file name"),
        ("-files in#a,.#a", "two shipped files are named a"),
        ("-archives in -mapper cat", "cannot unpack in"),
        ("-input absent", "cannot read absent"),
        ("-mapper absent", "cannot run absent"),
        ("-reducer aggregate", "needs a number for 'LongValueSum:a', not 'x'"),
        ("-mapper 'echo Sum:a' -reducer aggregate", "KIND:NAME, not 'Sum:a'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((InputError, ProgramError), match=message):
        job(options, text=b"LongValueSum:a\tx\n")
    assert not Path("out").exists()


def test_an_output_that_appears_while_the_mappers_run_is_kept(tmp_path):
    with pytest.raises(LaunchError, match="already exists"):
        job(f"-mapper 'mkdir {tmp_path}/out'", text=b"a\n")
    assert not os.listdir("out")


def test_the_command_and_its_statuses():
    Path("in").write_text("b\na\n")
    Path("map.sh").write_text("echo reporter:counter:my group,lines,2 >&2; cat\n")
    tar_of(("t", b""))
    options = "-input in --workers 1 -output out -archives a.tgz -mapper 'sh map.sh'"
    failed = command(options)
    assert (failed.returncode, Path("out").exists()) == (1, False)
    assert "pass -files map.sh" in failed.stderr
    done = command(f"{options} -file map.sh")
    assert (done.returncode, done.stderr) == (0, "shoal: Counters: 1\n  my group\n    lines=2\n")
    again = command("-input in -output out -mapper rev")
    assert (again.returncode, again.stderr) == (5, "shoal: error: the output out already exists\n")
    assert parts() == [b"a\nb\n"]


def test_a_program_in_the_working_folder_is_shipped():
    Path("map.sh").write_text("#!/bin/sh\nrev\n")
    assert job("-mapper ./map.sh", text=b"ab\n") == [b"ba\n"]


def test_without_key_fields_the_partitioner_hashes_a_java_string():
    # A string of one character hashes to its code: 233 and 252.
    found = job(f"-partitioner {LIB}.KeyFieldBasedPartitioner -numReduceTasks 3", text="é\nü\n".encode())
    assert [it.decode() for it in found] == ["ü\n", "", "é\n"]


TREE = [
    *(f"in/{name}" for name in ("a.txt", "b.txt", "c.txt", "^.log", "_hidden.txt", "[a].txt", "x,y")),
    *("in/sub/d.txt", "in/sub/deep/e.txt", "d1/one", "d2/two", ".old/one"),
]
IGNORE_SUBFOLDERS = "-D mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs=true"
RECURSIVE = "-D mapreduce.input.fileinputformat.input.dir.recursive"


def files_read(options):
    for name in TREE:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{name}\n")
    Path("empty").mkdir()
    run([*options.split(), "-output", "out"])
    return b"".join(parts()).decode().split()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-input in/[^a].txt", "in/b.txt in/c.txt"),
        ("-input in/[!a].txt", "in/b.txt in/c.txt"),
        ("-input in/[a-b^].*", "in/^.log in/a.txt in/b.txt"),
        ("-input in/[a].txt", "in/a.txt"),
        (r"-input in/\[a\].txt", "in/[a].txt"),
        ("-input in/x,y", "in/x,y"),
        ("-input {d1,d2,d3}", "d1/one d2/two"),
        ("-input in/{a,{b,z},?}.txt", "in/a.txt in/b.txt in/c.txt"),
        ("-input in/{_hidden,a}.txt", "in/a.txt"),
        ("-input {d1/one,d?/o*,d3/one}", "d1/one d1/one"),
        ("-input in/**/*.txt", "in/sub/d.txt"),
        ("-input */one", ".old/one d1/one"),
        ("-input empty,d1", "d1/one"),
        ("-input empty", ""),
        ("-input in/sub", "in/sub/d.txt in/sub/deep/e.txt"),
        (f"-input in/sub {IGNORE_SUBFOLDERS}", "in/sub/d.txt"),
        (f"-input in/s* {IGNORE_SUBFOLDERS} {RECURSIVE}=true", "in/sub/d.txt in/sub/deep/e.txt"),
        ("-input d1 -D mapred.input.dir=d2", "d1/one d2/two"),
        ("-input d${day} -D day=2", "d2/two"),
    ],
)
def test_the_files_are_those_that_hadoop_reads(options, expected):
    assert files_read(options) == expected.split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-input {d3,d4}", "no file matches {d3,d4}"),
        ("-input d1,d3", "cannot read d3"),
        ("-input in/_*", "no file matches"),
        ("-input in/[a.txt", r"nothing closes its \["),
        ("-input in/[c-a].txt", "not a valid glob"),
        (f"-input in/sub {RECURSIVE}=false", "in/sub/deep is a folder"),
        ("-input d1 -D mapred.input.pathFilter.class=a.Filter", "pathFilter.class"),
        ("-input d1 -D fs.defaultFS=hdfs://name", "fs.defaultFS"),
        ("-input d1 -D mapred.working.dir=in", "mapred.working.dir"),
        ("-input d1 -D a=${b} -D b=${c} -D c=${a}", "cycle"),
    ],
)
def test_input_that_hadoop_would_not_read_so_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        files_read(options)


def test_properties_are_substituted(monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    monkeypatch.setenv("BLANK", "")
    settings = (
        "-D n=0 -D mapred.reduce.tasks=${n} -D a=${env.COLOUR}/${env.BLANK:-x}/${env.BLANK-y}/${env.UNSET-z} "
        "-D b=${a}:${mapred.task.partition} -D c=${unknown}${n} -cmdenv D=${mapreduce.job.reduces}"
    )
    assert job(settings, "-mapper", "sh -c 'echo $b $c $D'", text=b"") == [b"red/x//z:0 ${unknown}${n} 0\n"]


def test_the_hash_partitioner_gives_hadoops_part_files():
    # Text hashes one byte to 31 plus the byte: 128, 129 and 130.
    found = job(f"-partitioner {LIB}.HashPartitioner -numReduceTasks 3", text=b"a\nb\tx\nc\n")
    assert found == [b"b\tx\n", b"c\n", b"a\n"]


def test_side_files_are_refused_and_not_lost():
    with pytest.raises(ProgramError, match="wrote extra in mapreduce_task_output_dir"):
        job("-mapper", "sh -c 'cat > $mapred_work_output_dir/extra'", text=b"a\n")


@pytest.mark.parametrize(("status", "said"), [(3, "ended with status 3"), (0, "")])
def test_a_status_is_heard_under_a_parent_that_ignores_its_children(status, said):
    Path("in").write_text("a\n")
    options = f"-input in -output out -mapper \"sh -c 'echo partial; exit {status}'\""
    done = command(options, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert (done.returncode, Path("out").exists()) == (bool(status), not status)
    assert said in done.stderr


def test_globs_in_a_bucket(bucket, s3_client):
    for name in ("d1/a", "d1/b", "d1/_c", "d2/sub/d", "d4/e"):
        with s3_client.open_output_stream(f"{bucket.removeprefix('s3://')}/{name}") as file:
            file.write(f"{name}\n".encode())
    run(["-input", f"{bucket}/d1/[^a],{bucket}/{{d2,d3}}", "-output", "out"])
    assert parts() == [b"d1/b\nd2/sub/d\n"]
