import threading
from operator import attrgetter

import pytest

from shoal import Engine, InputError
from shoal.cli.command import Command
from shoal.runtime import machine
from shoal.runtime.engine import current_engine
from shoal.runtime.events import Progress, listening, report


def test_arguments_win_over_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOAL_WORKERS", "3")
    monkeypatch.setenv("SHOAL_MEMORY", "1GB")
    monkeypatch.setenv("SHOAL_SCRATCH", str(tmp_path))
    monkeypatch.setenv("SHOAL_CHECKPOINTS", "s3://bucket/kept")
    monkeypatch.setenv("SHOAL_CLUSTER", "auto")
    names = ("workers", "memory", "scratch", "checkpoints", "cluster")
    assert attrgetter(*names)(Engine()) == (3, 10**9, tmp_path, "s3://bucket/kept", "auto")
    given = (5, 7, tmp_path / "other", tmp_path / "kept", "127.0.0.1:1")
    assert attrgetter(*names)(Engine(**dict(zip(names, given, strict=True)))) == given


def test_flags_win_over_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOAL_CLUSTER", "auto")
    seen = []
    app = Command(lambda: seen.append(current_engine()))
    app([], standalone_mode=False)
    app(["--cluster", "127.0.0.1:1", "--checkpoints", str(tmp_path)], standalone_mode=False)
    assert [(it.cluster, it.checkpoints) for it in seen] == [("auto", None), ("127.0.0.1:1", tmp_path)]


@pytest.mark.parametrize(("text", "size"), [("512MiB", 2**29), ("1.5 gb", 1_500_000_000), ("2k", 2000)])
def test_sizes(text, size):
    assert Engine(memory=text).memory == size


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("workers", 0),
        ("workers", 1.5),
        ("workers", True),
        ("workers", 10**6),
        ("memory", "lots"),
        ("memory", -1),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(InputError, match=name):
        Engine(**{name: value})


def test_engines_nest_and_belong_to_their_thread():
    elsewhere = []
    with Engine(workers=101) as outer:
        with pytest.raises(KeyError), Engine(workers=102) as inner:
            assert current_engine() is inner
            raise KeyError
        assert current_engine() is outer
        thread = threading.Thread(target=lambda: elsewhere.append(current_engine().workers))
        thread.start()
        thread.join()
    assert elsewhere == [Engine().workers]


def test_container_limits_are_respected(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1000000\n")
    assert (machine.usable_cores.__wrapped__(), machine.usable_memory.__wrapped__()) == (1, 10**6)
    (tmp_path / "memory.max").write_text("max\n")
    assert machine.usable_memory.__wrapped__() > 10**6


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/jobs/7/step", "jobs/7/memory.max"),
        ("4:memory:/jobs/7\n0::/", "memory/jobs/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_a_nested_group_is_respected(monkeypatch, tmp_path, membership, file):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("2000000\n")
    assert machine.usable_memory.__wrapped__() == 2 * 10**6


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/jobs/7/step",
            {"cpu.max": "max 100", "jobs/7/cpu.max": "250 100", "jobs/7/step/cpu.max": "900 100"},
        ),
        (
            "3:cpu,cpuacct:/jobs/7\n0::/",
            {"cpu/jobs/cpu.cfs_quota_us": "250", "cpu/jobs/cpu.cfs_period_us": "100"},
        ),
    ],
)
def test_the_cpu_quota_of_a_nested_group_counts(monkeypatch, tmp_path, membership, files):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64))
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.usable_cores.__wrapped__() == 3


@pytest.mark.parametrize(("kind", "folder"), [("tmpfs", "/var/tmp"), ("ext4", "/tmp")])
def test_scratch_is_not_in_memory_by_default(monkeypatch, tmp_path, kind, folder):
    (tmp_path / "mounts").write_text(f"/dev/a / ext4 rw 0 0\nb /tmp {kind} rw 0 0\n")
    monkeypatch.setattr(machine, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(machine, "_is_tmp_in_memory", machine._is_tmp_in_memory.__wrapped__)
    monkeypatch.setattr("tempfile.tempdir", "/tmp")
    assert machine.usable_scratch() == folder


def test_listeners_hear_only_their_block():
    heard = []
    with listening(heard.append):
        report("Reading", 1, 2, "rows")
    report("Writing")
    assert heard == [Progress("Reading", 1, 2, "rows")]
