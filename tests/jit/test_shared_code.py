"""Who compiles in a group of several kinds of machine, and who is sent what."""

import pytest
from effort import examples
from hypothesis import given
from hypothesis import strategies as st

from shoal import Engine
from shoal.errors import CompileError
from shoal.jit import shared_code
from shoal.runtime.group.communicator import communicator
from shoal.runtime.group.driver import WorkerGroup
from shoal.runtime.group.workers import InProcessWorkers


def work(machines, failure):
    """Gives the code that this worker ended with, and whether it compiled."""
    kind, has_cached = machines[communicator().rank]
    compiled = []

    def compile():
        shared = shared_code.shared_code.get()
        if not has_cached and kind not in shared.entries:
            if not shared.may_compile:
                raise shared_code.CodeMissing
            compiled.append(kind)
            if kind == "a" and failure == "error":
                raise CompileError("it cannot be done")
            if kind == "a" and failure == "interpret":
                return None
        return shared.entries.setdefault(kind, kind.encode())

    return shared_code.compile_once(compile, entries := {}), compiled, list(entries)


@examples(60)
@given(
    machines=st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from([False, False, True])), min_size=1, max_size=6
    ),
    failure=st.sampled_from([None, None, "interpret", "error"]),
)
def test_one_of_each_kind_compiles_unless_one_has_the_code(machines, failure):
    group = WorkerGroup(lambda _: InProcessWorkers(Engine(), len(machines)))
    lacking = {kind for kind, _ in machines} - {kind for kind, has_cached in machines if has_cached}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_code, "_machine_kind", lambda: machines[communicator().rank][0])
        if failure == "error" and "a" in lacking:
            with pytest.raises(CompileError, match="cannot be done"):
                group.evaluate(work, machines, failure)
            return
        outcomes, compiled, held = zip(*group.evaluate(work, machines, failure), strict=True)
    assert sorted(kind for kinds in compiled for kind in kinds) == sorted(lacking)
    if failure and "a" in lacking:
        assert set(outcomes) == {None}
    else:
        assert outcomes == tuple(kind.encode() for kind, _ in machines)
        assert held == tuple([kind] for kind, _ in machines)
