"""Checkpoints and cached code are private, and are not loaded from where another user could write them."""

import grp
import os
import pwd
import warnings
from contextlib import contextmanager, suppress

import numba.core.event
import pytest

import shoal
from shoal.graph.checkpoint.folder import checkpoints_for
from shoal.jit.cache import cache_on_disk
from shoal.runtime.private import UntrustedError, check_private
from shoal.tasks.checkpoints import Entry, save

STRANGER = 54321


@contextmanager
def umask(mask):
    old = os.umask(mask)
    try:
        yield
    finally:
        os.umask(old)


# Each of these keeps something in the folder, and returns whether it was loaded from there first.


def superstep(folder):
    with suppress(KeyError), shoal.Engine(checkpoints=folder), checkpoints_for("job", 1, int) as kept:
        found = kept.latest(None)
        if kept.folder:
            kept.commit(1, ["part"])
        raise KeyError
    return found == (1, ["part"])


def stage(folder):
    log = folder.parent / "ran"
    log.unlink(missing_ok=True)
    rows = shoal.table({"n": [1]}).pipe(f"sh -c 'cat; touch {log}'")
    with pytest.raises(shoal.ProgramError), shoal.Engine(workers=2, checkpoints=folder):
        rows.repartition(1, by="line").pipe("false").to_arrow()
    return not log.exists()


def task(folder):
    entry = Entry.of(folder, "function", "code", "arguments")
    entry.versions()
    found = entry.load("function", None)
    save([entry], "value", frozenset())
    return found == ("value", frozenset())


def code(folder):
    with (
        pytest.MonkeyPatch.context() as patch,
        numba.core.event.install_recorder("numba:compile") as compiles,
    ):
        patch.setenv("SHOAL_CACHE_DIR", str(folder))
        cache_on_disk(compiled := numba.njit(lambda: 7), lambda: "seven")
        assert compiled() == 7
    return not compiles.buffer


each_kind = pytest.mark.parametrize("keep", [superstep, stage, task, code])


@each_kind
def test_what_is_kept_is_private_under_umask_022(tmp_path, keep):
    with umask(0o022), warnings.catch_warnings(action="error", category=shoal.ShoalWarning):
        assert (keep(folder := tmp_path / "kept"), keep(folder)) == (False, True)
    assert {it.stat().st_mode & 0o077 for it in [folder, *folder.rglob("*")]} == {0}


def give_away(path):
    os.chown(path, STRANGER, -1)


def open_to_all(path):
    path.chmod(path.stat().st_mode | 0o002)


def open_to_a_group(path):
    os.chown(path, -1, STRANGER)
    path.chmod(path.stat().st_mode | 0o020)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@each_kind
@pytest.mark.parametrize("expose", [give_away, open_to_all, open_to_a_group])
@pytest.mark.parametrize("what", ["root", "innermost folder", "files"])
def test_what_another_user_could_have_written_is_not_loaded(tmp_path, keep, expose, what):
    keep(folder := tmp_path / "kept")
    files = [it for it in folder.rglob("*") if it.is_file()]
    for path in {"root": [folder], "innermost folder": {it.parent for it in files}, "files": files}[what]:
        expose(path)
    with pytest.warns(shoal.ShoalWarning, match=f"(another user owns|other users can write) {folder}"):
        assert not keep(folder)


@pytest.mark.parametrize("keep", [superstep, stage, task])
@pytest.mark.parametrize("mode", [0o1777, 0o775, 0o755], ids=["as /tmp", "umask 002", "umask 022"])
def test_ordinary_folders_hold_private_checkpoints(tmp_path, keep, mode):
    (folder := tmp_path / "kept").mkdir()
    folder.chmod(mode)
    with umask(0o002), warnings.catch_warnings(action="error", category=shoal.ShoalWarning):
        assert (keep(folder), keep(folder)) == (False, True)
    assert {it.stat().st_mode & 0o077 for it in folder.rglob("*")} == {0}
    assert folder.stat().st_mode & 0o7777 == mode


def test_a_cache_may_lie_in_a_sticky_folder(tmp_path):
    tmp_path.chmod(0o1777)
    assert (code(tmp_path / "cache"), code(tmp_path / "cache")) == (False, True)


@pytest.mark.parametrize(("name", "members"), [("staff", []), (None, ["colleague"])])
def test_only_a_group_of_one_may_write(tmp_path, monkeypatch, name, members):
    tmp_path.chmod(0o770)
    group = grp.struct_group((name or pwd.getpwuid(os.geteuid()).pw_name, "x", os.getegid(), members))
    monkeypatch.setattr(grp, "getgrgid", lambda _: group)
    with pytest.raises(UntrustedError, match="chmod go-w"):
        check_private(tmp_path)
