"""Jobs give what mrjob's own local runner gives."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from processes import notes

from shoal import Engine
from shoal.errors import InputError, ProgramError, ShoalWarning
from shoal.mapreduce.compat.mrjob.driver import run
from shoal.mapreduce.compat.mrjob.plan import launch

JOBS = Path(__file__).parent / "jobs"
BOOKS = ["moby.txt", "faust.txt.gz"]
FILES = "--stop stop.txt --stop other/stop.txt --dirs lists --archives packed.zip#packed"
CASES = {
    "word_count": BOOKS,
    "commonest": ["moby.txt"],
    "totals": [*BOOKS, "-D", "mapreduce.job.reduces=3", "--files", str(JOBS / "tally.py")],
    "sorted_values": BOOKS,
    "odd_keys": ["moby.txt"],
    "index": [*BOOKS, "-Dleast.length=7", "--jobconf", "by-whom=flag", "--cmdenv", "COLOUR=red"],
    "arguments": ["-t", "9", "moby.txt", "--shout", "--private", "given", *FILES.split()],
    "whole_files": BOOKS,
    "commands": ["moby.txt"],
    "filters": BOOKS,
    "pickles": ["faust.txt.gz"],
    "raw_text": BOOKS,
}


@pytest.fixture(autouse=True)
def _no_conf_of_this_machine(monkeypatch):
    monkeypatch.setenv("MRJOB_CONF", str(JOBS / "mrjob.conf"))


@pytest.fixture
def books(shared_data, tmp_path, monkeypatch):
    """One is UTF-8 with a byte order mark and one is Latin-1. Each stops in the middle of a line."""
    monkeypatch.chdir(tmp_path)
    Path(BOOKS[0]).write_bytes((shared_data / "text/moby-dick-2701-0.txt").read_bytes()[:40_000])
    Path(BOOKS[1]).write_bytes(gzip.compress((shared_data / "text/faust-2229-8.txt").read_bytes()[:20_000]))
    for folder, word in {".": "the", "other": "and", "lists": "of", "packed": "a"}.items():
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "stop.txt").write_text(word)
    shutil.make_archive("packed", "zip", "packed")


def plan_of(job, arguments):
    plans = []
    launch(job, arguments, plans.append)
    return plans[0]


def on_shoal(job, *arguments):
    blocks = []
    counters = run(plan_of(str(job), [*map(str, arguments)]), lambda made: blocks.extend(map(bytes, made)))
    return b"".join(blocks), [dict(step) for step in counters]


def on_mrjob(job, *arguments):
    if sys.version_info >= (3, 12):
        pytest.skip("mrjob does not import on this Python")
    flags = "-r local --no-bootstrap-mrjob --num-cores 1 --local-tmp-dir tmp -o expected"
    # Each task is a process, and would spend half its time importing setuptools.
    variables = os.environ | {"SETUPTOOLS_USE_DISTUTILS": "stdlib"}
    words = [sys.executable, job, *flags.split(), *arguments]
    done = subprocess.run(words, capture_output=True, text=True, env=variables)
    assert done.returncode == 0, done.stderr
    counters = [
        {
            (group, name): int(amount)
            for group, named in re.findall(r"^\t(\S.*)\n((?:\t\t.*\n)+)", step, re.MULTILINE)
            for name, amount in re.findall(r"\t\t(.*)=(\d+)", named)
        }
        for step in done.stderr.split("Running step")[1:]
    ]
    return joined_parts("expected"), counters


def joined_parts(folder):
    return b"".join(part.read_bytes() for part in sorted(Path(folder).glob("part-*")))


def command(*arguments, **options):
    words = [sys.executable, "-m", "shoal", "mrjob", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, **options)


def job_with(folder, body, top=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    imports = "from mrjob.job import MRJob; from mrjob.step import *; import os"
    (path := folder / "job.py").write_text(f"{imports}; {top}\nclass Job(MRJob):\n{body}\nJob.run()\n")
    return path


@pytest.mark.parametrize("name", CASES)
def test_output_and_counters_are_those_of_mrjob(name, books):
    expected, expected_counters = on_mrjob(JOBS / f"{name}.py", *CASES[name])
    output, counters = on_shoal(JOBS / f"{name}.py", *CASES[name])
    assert expected
    if name in ("commonest", "commands"):  # mrjob reads the parts of a step in the order of the folder
        output, expected = (b"".join(sorted(it.splitlines(keepends=True))) for it in (output, expected))
    assert output.split(b"\n") == expected.split(b"\n")
    assert counters == expected_counters


@pytest.mark.parametrize("text", ["", "one key\n"])
def test_empty_partitions_run_no_hooks_unless_all_are_empty(text, tmp_path):
    (tmp_path / "in").write_text(text)
    job = job_with(
        tmp_path,
        """
        def steps(self): return [MRStep(reducer_final=self.end), MRStep(mapper_final=self.end)]
        def end(self): self.increment_counter("hooks", "final")
        """,
    )
    assert on_shoal(job, tmp_path / "in", "-Dmapred.reduce.tasks=3")[1] == [{("hooks", "final"): 1}] * 2


def test_spilled_runs_and_several_reducers_give_the_same_lines(shared_data, tmp_path):
    book = shared_data / "text/faust-2229-8.txt"
    lines = book.read_text("latin-1").removesuffix("\n").split("\n")
    words = Counter(word.lower() for line in lines for word in re.findall(r"[\w']+", line))
    job = job_with(
        tmp_path,
        """
        def mapper(self, _, line): return ((word.lower(), 1) for word in re.findall(r"[\\w']+", line))
        def combiner_init(self): self.increment_counter("runs", "combined")
        def combiner(self, word, counts): yield word, sum(counts)
        def reducer(self, word, counts): yield word, sum(counts)
        """,
        "import re",
    )
    with Engine(workers=2, memory="4MB"):
        _, [counters] = on_shoal(job, book, "-o", tmp_path / "out", "-Dmapreduce.job.reduces=3")
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000", "part-00001", "part-00002"]
    expected = [f"{json.dumps(word)}\t{count}" for word, count in words.items()]
    assert sorted(joined_parts(tmp_path / "out").decode().splitlines()) == sorted(expected)
    assert counters["runs", "combined"] > 1


def test_killed_workers_change_nothing(place, tmp_path):
    (tmp_path / "numbers").write_text("".join(f"{number}\n" for number in range(700)))
    (tmp_path / "modulus").write_text("7")
    (tmp_path / "fate.py").write_text(
        "import os\n"
        "def die_once(phase):\n"
        f"    with open({str(tmp_path)!r} + '/' + phase, 'a') as log:\n"
        "        first = not log.tell()\n"
        "        print('called', file=log)\n"
        "    if first: os.kill(os.getpid(), 9)\n"
    )
    job = job_with(
        tmp_path,
        """
        FILES = ["modulus"]
        def steps(self): return [MRStep(mapper=self.rest, combiner=self.add, reducer=self.add)]
        def rest(self, _, line):
            self.increment_counter("calls", "mapper")
            if line == "600": fate.die_once("mapper")
            yield int(line) % int(open("modulus").read()), 1
        def add(self, key, counts):
            phase = "reducer" if self.options.run_reducer else "combiner"
            self.increment_counter("calls", phase)
            if key == 5: fate.die_once(phase)
            yield key, sum(counts)
        """,
        "import fate",
    )
    plan, blocks = plan_of(str(job), [str(tmp_path / "numbers")]), []
    for name in ("job.py", "fate.py", "modulus"):  # as on another machine
        (tmp_path / name).unlink()
    [counters] = run(plan, lambda made: blocks.extend(map(bytes, made)))
    assert b"".join(blocks) == b"".join(b"%d\t100\n" % key for key in range(7))
    assert counters == {("calls", "mapper"): 700, ("calls", "combiner"): 7, ("calls", "reducer"): 7}
    assert all(len(notes(tmp_path / phase)) > 1 for phase in ("mapper", "combiner", "reducer"))


def test_checkpoints_follow_a_module_that_only_tasks_import(tmp_path):
    (tmp_path / "in").write_text("a\n")
    job = job_with(
        tmp_path,
        f"""
        def mapper(self, _, line):
            import helper
            print("ran", file=open({str(tmp_path / "log")!r}, "a"), flush=True)
            yield line, helper.value
        def reducer(self, key, values):
            assert os.path.exists({str(tmp_path / "mended")!r})
            yield key, sum(values)
        """,
    )
    (tmp_path / "helper.py").write_text("value = 1")
    with Engine(checkpoints=tmp_path / "kept"):
        for _ in range(2):
            with pytest.raises(ProgramError, match="AssertionError"):
                on_shoal(job, tmp_path / "in")
        assert notes(tmp_path / "log") == ["ran"]
        (tmp_path / "mended").touch()
        (tmp_path / "helper.py").write_text("value = 2")
        with pytest.warns(ShoalWarning, match="afresh"):
            assert on_shoal(job, tmp_path / "in")[0] == b'"a"\t2\n'


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "def mapper(self, _, line): yield 1, 1 / int(line)",
            r"mapper at .*in, offset 4 .*Zero.*job.py, line 3",
        ),
        ("def mapper(self, _, line): yield 1, {2}", r"mapper at .*in, offset 0 .*set is not JSON"),
        ("def mapper(self, _, line): yield 1, 2, 3", r"offset 0 .*\(key, value\) pair: ValueError: too many"),
        ("def mapper_init(self): os.sys.exit(3)", "mapper_init failed: SystemExit: 3"),
        (
            "def reducer(self, key, values): yield 1, len(values)",
            "reducer for the key None failed: TypeError",
        ),
        ("def reducer(self, key, values): yield max(values), min(values)", "reducer .* only once.*line 3"),
        ("def combiner(self, key, values): yield max(values), min(values)", "combiner .* only once.*line 3"),
        (
            "def mapper(self, *_): open(os.environ['mapred_work_output_dir'] + '/side', 'w').close()",
            "wrote side",
        ),
        ("def combiner(self, key, values): raise KeyError(5)", "combiner for the key None failed: KeyError"),
        ("def mapper(self, *_): print('here')\ndef reducer(self, *_): pass", "'here' is not JSON; .* prints"),
        ("def mapper_cmd(self): return 'false'", "false ended with status 1"),
        ("def mapper_pre_filter(self): return 'no-such-filter'", "(?s)status 127.*not found"),
        ("def mapper(self: pass", "loading job.py failed: SyntaxError"),
        ("import mrjob.emr", "No module named 'mrjob.emr'"),
    ],
)
def test_failures_name_their_place(body, message, tmp_path):
    (tmp_path / "in").write_text("1\n2\n0\n3\n")
    with pytest.raises(ProgramError, match=message) as caught:
        on_shoal(job_with(tmp_path, body), tmp_path / "in")
    assert "shoal/mapreduce" not in "".join([str(caught.value), *getattr(caught.value, "__notes__", ())])


@pytest.mark.parametrize(
    ("body", "flags", "name"),
    [
        ("def spark(self, source, target): pass", "", "SparkStep"),
        ("def steps(self): return [JarStep('a.jar')]", "", "JarStep"),
        ("def steps(self): return [SparkScriptStep('a.py')]", "", "SparkScriptStep"),
        ("def steps(self): return [MRStep(mapper=min), MRStep(mapper_raw=min)]", "", "mapper_raw"),
        ("HADOOP_INPUT_FORMAT = 'a.Format'", "", "HADOOP_INPUT_FORMAT"),
        ("PARTITIONER = 'a.Partitioner'", "", "PARTITIONER"),
        ("def map_pairs(self): pass", "", "map_pairs"),
        ("def run_job(self): super().run_job()", "", "run_job"),
        ("FILES = ['absent']", "", "absent"),
        ("pass", "", "no steps"),
        ("pass", "-r hadoop", "hadoop"),
        ("pass", "--setup true", "--setup"),
        ("pass", "--unheard-of", "--unheard-of"),
        ("pass", "-D name", "NAME=VALUE"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(body, flags, name, tmp_path):
    with pytest.raises(InputError, match=name):
        plan_of(str(job_with(tmp_path, body)), flags.split())


def test_a_property_for_hadoop_alone_gives_a_warning():
    with pytest.warns(ShoalWarning, match="mapred.text.key.comparator.options has no effect"):
        plan_of(str(JOBS / "word_count.py"), ["-Dmapred.text.key.comparator.options=-nr"])


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("os.sys.exit()", 0, ""),
        ("1 / 0", 1, "job.py, after its job, failed: Zero"),
        ("Job.run()", 1, "second job"),
    ],
)
def test_lines_after_run_are_run_once_after_the_job(ending, status, said, tmp_path):
    job = job_with(tmp_path, "def mapper(self, key, value): yield value, 1", "print('before')")
    job.write_text(job.read_text() + f"print('after')\n{ending}\n")
    done = command(job, input="a\n")
    assert (done.returncode, done.stdout) == (status, 'before\n"a"\t1\nafter\n')
    assert said in done.stderr


def test_loading_leaves_no_modules_behind():
    main, path = sys.modules["__main__"], sys.path[:]
    plan_of(str(JOBS / "totals.py"), [])
    assert not {"mrjob", "mrjob.job", "tally"} & sys.modules.keys()
    assert (sys.modules["__main__"], sys.path) == (main, path)


def test_the_command_reads_and_writes_standard_streams():
    done = command(JOBS / "word_count.py", "--workers", "1", "-Dthreshold=1", input="b a\nB")
    assert (done.returncode, done.stdout) == (0, '"a"\t1\n"b"\t2\n')
    assert "lines; all=2" in done.stderr


def test_the_command_writes_a_folder_but_never_over_one(tmp_path):
    (tmp_path / "in").write_text("a\n")
    first, second = (command(JOBS / "word_count.py", "in", "-qo", "out", cwd=tmp_path) for _ in range(2))
    assert (first.returncode, first.stdout, first.stderr) == (0, "", "")
    assert (second.returncode, joined_parts(tmp_path / "out")) == (1, b'"a"\t1\n')
    assert "out is not empty" in second.stderr


def test_a_flag_of_both_the_engine_and_the_job_is_not_taken_silently(tmp_path):
    body = "def configure_args(self): super().configure_args(); self.add_passthru_arg('--workers')"
    assert "after --" in command(job_with(tmp_path, body), "--workers", "1").stderr


def test_a_task_may_start_processes(tmp_path):
    (tmp_path / "in").write_text("a\nbb\n")
    job = job_with(
        tmp_path,
        r"""
        JOBCONF = {"mapreduce.job.reduces": -1}
        def mapper(self, _, line):
            subprocess.run(["printf", r'"child"\t5\n'], stdout=sys.stdout)
            subprocess.run("echo reporter:counter:seen,lines,1 >&2", shell=True, stderr=sys.stderr)
            with multiprocessing.Pool(1) as pool: yield "letters", pool.apply(size, [line])
        def reducer(self, key, counts): yield key, sum(counts)
        """,
        "import multiprocessing, subprocess, sys\ndef size(line): return len(line)",
    )
    assert on_shoal(job, tmp_path / "in") == (b'"child"\t10\n"letters"\t3\n', [{("seen", "lines"): 2}])


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes files in the working folder, from their names and texts."""
    monkeypatch.chdir(tmp_path)

    def write(texts):
        for name, text in texts.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return write


def as_on_mrjob(job, *arguments):
    """The sorted lines, once they have proved to be mrjob's too."""
    lines = sorted(on_shoal(job, *arguments)[0].decode().splitlines())
    assert lines == sorted(on_mrjob(job, *arguments)[0].decode().splitlines())
    return lines


def test_all_tasks_hash_alike(files, tmp_path):
    files({f"in/{name}": "a line\n" for name in "abcd"})
    body = """
        def mapper(self, _, line): yield hash(line), 1
        def reducer(self, key, counts): yield key, sum(counts)
        """
    job = job_with(tmp_path, body)
    with Engine(workers=2):
        [line] = as_on_mrjob(job, "in", "--cmdenv", "PYTHONHASHSEED=7")
        [unseeded] = on_shoal(job, "in")[0].splitlines()
    assert line.endswith("\t4") and unseeded.endswith(b"\t4")


def test_shipped_modules_and_data_go_before_those_beside_the_job(files, tmp_path):
    names = "helper.py", "pack/__init__.py", "pack/inner.py", "far.py", "data"
    files({"in": "a\n", **dict.fromkeys(names, "age = 'old'")})
    files({f"v2/{name}": "age = 'new'" for name in names})
    body = """
        def mapper(self, _, line):
            import far, helper, pack.inner
            data = open(os.path.join(os.path.dirname(__file__), "data")).read()
            yield [far.age, helper.age, pack.inner.age], data
        """
    flags = "--files v2/helper.py,v2/data --dirs v2/pack --dirs v2#lib --cmdenv PYTHONPATH=lib"
    found = as_on_mrjob(job_with(tmp_path, body), "in", *flags.split())
    assert found == ["""["new", "new", "new"]\t"age = 'new'\""""]


def test_a_task_starts_with_fresh_libraries(files, tmp_path):
    files({"in": "1234.56\n1234.56\n"})
    body = """
        def mapper_init(self): decimal.getcontext().prec = decimal.DefaultContext.prec = 3
        def mapper(self, _, line): yield "sum", line
        def combiner(self, key, values): yield key, str(sum(map(decimal.Decimal, values)))
        reducer = combiner
        """
    with Engine(workers=1):
        assert as_on_mrjob(job_with(tmp_path, body, "import decimal"), "in") == ['"sum"\t"2469.12"']


def test_a_tasks_process_starts_without_heavy_libraries(files, tmp_path):
    files({"in": "a\n"})
    body = "def mapper(self, *_): yield 'loaded', sorted({'numpy', 'pyarrow', 'duckdb'} & {*os.sys.modules})"
    assert on_shoal(job_with(tmp_path, body), "in")[0] == b'"loaded"\t[]\n'


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("g/**/*.log", "g/x/b.log"),
        ("empty g/a.log", "g/a.log"),
        ("g/x", "g/x/.d g/x/_c g/x/b.log g/x/y/e.log"),
        ("g/x/* g/[a].log", "g/a.log g/x/_c g/x/b.log g/x/y/e.log"),
        ("empty", ""),
    ],
)
def test_the_files_are_those_that_mrjob_reads(inputs, expected, files, tmp_path):
    files({name: name for name in ("g/a.log", "g/[a].log", "g/x/b.log", "g/x/_c", "g/x/.d", "g/x/y/e.log")})
    Path("empty").mkdir()
    job = job_with(tmp_path, "def mapper(self, _, line): yield line, 1")
    assert as_on_mrjob(job, *inputs.split()) == [f'"{name}"\t1' for name in expected.split()]


def test_a_glob_that_mrjob_matches_with_nothing_is_an_error(files, tmp_path):
    files({"g/a.log": "a", "g/x/_b.txt": "b"})
    with pytest.raises(InputError, match="no file matches"):
        on_shoal(job_with(tmp_path, "def mapper(self, *_): pass"), "g/**/*.log")


def test_conf_files_and_the_tasks_properties(files, tmp_path, monkeypatch):
    base = "runners:\n  local:\n    cmdenv: {A: base, B: base, MYPATH: base}\n    upload_files: [side]\n"
    local = {"cmdenv": {"A": "conf", "MYPATH": "conf"}, "jobconf": {"mapreduce.task.timeout": 5, "x": 1}}
    files({"in": "a\n", "side": "", "base.conf": base})
    files({"own.conf": json.dumps({"include": "base.conf", "runners": {"local": local}})})
    monkeypatch.setenv("MRJOB_CONF", "own.conf")
    body = """
        JOBCONF = {"x": 2}
        def mapper(self, *_):
            yield "variables", [os.environ.get(name) for name in ("A", "B", "MYPATH")]
            yield "properties", [*map(setting, ("mapred.task.timeout", "x"))]
            paths = setting("mapred.cache.localFiles").split(",")
            yield "files", [name for name in map(os.path.basename, paths) if os.path.exists(name)]
        """
    job = job_with(tmp_path, body, "from mrjob.compat import jobconf_from_env as setting")
    assert as_on_mrjob(job, "in", "--cmdenv", "MYPATH=flag") == [
        '"files"\t["job.py", "side"]',
        '"properties"\t["5", "2"]',
        '"variables"\t["conf", "base", "flag:conf:base"]',
    ]
    assert b"[null, null, null]" in on_shoal(job, "in", "--no-conf")[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"runners": {"inline": {"setup": ["true"]}}}', "option setup is not supported"),
        ("runners:\n  local:\n    cmdenv: !clear {}", "!clear"),
        ("runners: [local]", "expected names with values"),
        ("include: absent", "cannot read .*absent"),
    ],
)
def test_a_conf_file_that_cannot_be_honoured_is_refused(text, message, files, tmp_path):
    files({"own.conf": text})
    with pytest.raises(InputError, match=message):
        plan_of(str(job_with(tmp_path, "def mapper(self, *_): pass")), ["-c", "own.conf"])


def test_equal_values_are_separate_objects(files, tmp_path):
    files({"in": "a\n" * 3})
    body = """
        def mapper(self, _, line): yield line, []
        def reducer(self, key, lists): yield key, [it.append(0) or len(it) for it in lists]
        """
    assert as_on_mrjob(job_with(tmp_path, body), "in") == ['"a"\t[1, 1, 1]']


def test_a_long_group_stays_whole_when_the_reducer_changes_its_key(files, tmp_path):
    files({"in": "a\n"})
    body = """
        def mapper(self, _, line): return [([line, 0], 1)] * 40_000
        def reducer(self, key, counts): yield key.pop(), sum(counts)
        """
    assert as_on_mrjob(job_with(tmp_path, body), "in") == ["0\t40000"]


def test_with_much_input_a_kernel_writes_the_pairs_and_prints_keep_their_places(files, tmp_path):
    files({"in": "".join(f"{number:0999}\n" for number in range(5000))})
    body = """
        def mapper(self, _, line):
            yield int(line), "numpy" in os.sys.modules
            if int(line) % 7 == 0: print("seventh")
            assert line != os.environ.get("BAD", "").zfill(999) or not int(line)
        """
    job = job_with(tmp_path, body)
    expected = "".join(f"{number}\ttrue\n" + "seventh\n" * (number % 7 == 0) for number in range(5000))
    with Engine(workers=1):
        assert on_shoal(job, "in")[0].decode().split("\n") == expected.split("\n")
        with pytest.raises(ProgramError, match="offset 4321000 failed: AssertionError"):
            on_shoal(job, "in", "--cmdenv", "BAD=4321")
