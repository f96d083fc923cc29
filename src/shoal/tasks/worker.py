"""What the driver asks of workers."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from shoal.formats.fs.reads import Read, recording
from shoal.jit.identity import UnknownValueError, identity
from shoal.runtime.scheduler.calls import Placeholder, replaced
from shoal.tasks.plan import CallPlan
from shoal.tasks.recorder import Recorder, loaded, running, uncacheable

if TYPE_CHECKING:
    from shoal.tasks.checkpoints import Entry


class StepReport(NamedTuple):
    ending: CallPlan | Literal["computed", "restored"]
    reads: frozenset[Read] = frozenset()


def run_step(
    name: str,
    code: bytes | None,
    function: int,
    arguments: list[bytes],
    keywords: tuple[str, ...],
    inputs: list[Any],
    checkpoint: "Entry | None",
) -> tuple[Any, StepReport]:
    """Gives the value, or else a plan's large pickles, and a report. The driver fetches only the report."""
    values = [loaded(argument) for argument in arguments]
    if inputs:
        values = replaced(values, Placeholder, lambda placeholder: inputs[placeholder.position])
    if code is None:
        return values[0], StepReport("computed")
    recorder = Recorder(on_driver=False)
    token = running.set(recorder)
    try:
        loaded(code)
        task = recorder.functions[function]
        if checkpoint and (found := checkpoint.load(name, (task, values))):
            return found.value, StepReport("restored", found.reads)
        positional = len(values) - len(keywords)
        with recording() as reads:
            returned = task.__wrapped__(
                *values[:positional], **dict(zip(keywords, values[positional:], strict=True))
            )
    finally:
        running.reset(token)
    if not recorder.delegates(name, returned):
        return returned, StepReport("computed", frozenset(reads))
    large = list(recorder.large)
    return large[0] if len(large) == 1 else large, StepReport(recorder.plan(), frozenset(reads))


def digest(name: str, value: Any) -> str:
    try:
        return identity(value)
    except UnknownValueError as error:
        raise uncacheable(name, error) from None
