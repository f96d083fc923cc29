"""Turns calls of task functions into a plan. Arguments and code are pickled as they stand at the call."""

import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

from shoal.errors import ProgramError
from shoal.jit.identity import UnknownValueError, identity
from shoal.jit.walk import ATOMS
from shoal.runtime.scheduler.calls import Placeholder, replaced
from shoal.runtime.scheduler.futures import IDIOM, Future, futures_pickled_as
from shoal.runtime.serialize.pickling import Packed, pack, unpack
from shoal.tasks.plan import OWN_CODE, Blob, CacheKey, CallPlan, Link, PickledCode, PlannedCall

#: A larger pickle is kept out of the plan, and so away from the driver.
_SMALL_BYTES = 16 << 10

#: The recorder of the task that is running here.
running: ContextVar["Recorder | None"] = ContextVar("running", default=None)
#: The task functions met so far in the code that is being pickled, by id.
_bundled: ContextVar["dict[int, _BundledTask] | None"] = ContextVar("bundled", default=None)


class TaskDefinition:
    """A function with the options of `@shoal.task`."""

    __wrapped__: Callable[..., Any]
    name: str
    cache: bool
    cpus: int
    memory: int | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduce_task(self)

    def __shoal_identity__(self) -> object:
        return self.__wrapped__


class CodeDigest(NamedTuple):
    """The digest of a function and what it reads, but for the values of the futures among that."""

    digest: str
    futures: list[Future[Any]]


class _BundledTask(NamedTuple):
    """One of the task functions in a pickle of code."""

    task: TaskDefinition
    position: int
    code_digest: CodeDigest | None


class RecordedFuture(Future[Any]):
    """A future inside a task. Only the driver will see it fulfilled."""

    def __init__(self, recorder: "Recorder", link: Link) -> None:
        self._owner, self._link = recorder.token, link

    @property
    def _backing(self) -> NoReturn:  # type: ignore[override]
        raise ProgramError(f"a task cannot wait for a future, as it would hold a worker meanwhile. {IDIOM}")

    def done(self) -> bool:
        return False


class Recorder:
    def __init__(self, *, on_driver: bool) -> None:
        self.token = object()
        self.steps: list[PlannedCall] = []
        #: On the driver, the futures that the links below 0 stand for.
        self.outside: list[Future[Any]] = []
        #: Large pickles and their positions. Equal ones are kept once.
        self.large: dict[bytes, int] = {}
        self._on_driver = on_driver
        self._code: dict[tuple[Blob, tuple[Link, ...]], int] = {}
        self._links: dict[int, tuple[Link, Future[Any]]] = {}
        #: The task functions that arrived in the running task's code, by position and by id.
        self.functions: dict[int, TaskDefinition] = {}
        self._arrived: dict[int, _BundledTask] = {}

    def call(self, task: TaskDefinition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> RecordedFuture:
        # A function that came with the running task is not pickled or digested again.
        if id(task) in self._arrived:
            code, (_, position, code_digest) = OWN_CODE, self._arrived[id(task)]
        else:
            code, (_, position, code_digest) = self._add_code(task)
        inputs: list[Link] = []
        values = [self._with_placeholders(value, inputs) for value in (*args, *kwargs.values())]
        blobs = [self._blob(value, f"an argument of {task.name}") for value in values]
        key = self._key(task, code_digest, args, kwargs) if task.cache else None
        return self._add(
            PlannedCall(
                task.name, code, position, blobs, tuple(kwargs), inputs, (), task.cpus, task.memory, key
            )
        )

    def delegates(self, name: str, returned: Any) -> bool:
        """End the recording with what the task returned. False if that is its value as it stands."""
        inputs: list[Link] = []
        template = self._with_placeholders(returned, inputs)
        if not (self.steps or inputs):
            return False
        used = {*inputs, *(link for step in self.steps for link in step.inputs)}
        unused = tuple(link for link in range(len(self.steps)) if link not in used)
        if (
            unused
            or not self.steps
            or not isinstance(template, Placeholder)
            or inputs != [len(self.steps) - 1]
        ):
            self._add(
                PlannedCall(
                    name, None, 0, [self._blob(template, f"the result of {name}")], (), inputs, unused
                )
            )
        return True

    def plan(self) -> CallPlan:
        return CallPlan(
            [PickledCode(blob, list(links)) for blob, links in self._code], self.steps, len(self.large)
        )

    def _add(self, step: PlannedCall) -> RecordedFuture:
        self.steps.append(step)
        return RecordedFuture(self, len(self.steps) - 1)

    def _with_placeholders(self, value: Any, inputs: list[Link]) -> Any:
        def placeholder(future: Future[Any]) -> Placeholder:
            inputs.append(self._link(future))
            return Placeholder(len(inputs) - 1)

        try:
            return replaced(value, Future, placeholder)
        except RecursionError:  # it holds itself; pickling refuses any future in it
            return value

    def _link(self, future: Future[Any]) -> Link:
        if isinstance(future, RecordedFuture):
            if future._owner is not self.token:
                raise ProgramError("a future was kept beyond the task that made it")
            return future._link
        if id(future) not in self._links:
            if self._on_driver:
                link = ~len(self.outside)
                self.outside.append(future)
            else:  # of a job inside this task, which ends with it
                value = self._blob(future.result(), "a future's value")
                link = self._add(PlannedCall("a future's value", None, 0, [value], (), []))._link
            self._links[id(future)] = link, future
        return self._links[id(future)][0]

    def _blob(self, value: Any, what: str) -> Blob:
        data = pickle.dumps(value, 5) if type(value) in ATOMS else pack(value, what, snapshot=True).data
        return data if len(data) <= _SMALL_BYTES else self.large.setdefault(data, len(self.large))

    def _add_code(self, task: TaskDefinition) -> tuple[int, _BundledTask]:
        captured: list[Future[Any]] = []
        bundled: dict[int, _BundledTask] = {}
        token = _bundled.set(bundled)
        try:
            with futures_pickled_as(_numbering(captured)):
                blob = self._blob(task, task.name)
        finally:
            _bundled.reset(token)
        code = self._code.setdefault((blob, tuple(map(self._link, captured))), len(self._code))
        return code, bundled[id(task)]

    def _key(
        self,
        task: TaskDefinition,
        code_digest: CodeDigest | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> CacheKey:
        args, kwargs = _spelled_out(task, args, kwargs)
        try:
            code_digest = code_digest or _digest_code(task)
            parts: list[str | Link] = [*map(self._link, code_digest.futures), " ".join(kwargs)]
            for value in (*args, *kwargs.values()):
                inputs: list[Link] = []
                template = self._with_placeholders(value, inputs)
                parts += inputs if isinstance(template, Placeholder) else [identity(template), *inputs]
        except UnknownValueError as error:
            raise uncacheable(task.name, error) from None
        return CacheKey(getattr(task, "__qualname__", task.name), code_digest.digest, parts)


def uncacheable(name: str, error: UnknownValueError) -> ProgramError:
    return ProgramError(f"{name} cannot have cache=True: it uses a value that cannot be compared ({error})")


def loaded(data: bytes) -> Any:
    return unpack(Packed(data, []))


def _reduce_task(task: TaskDefinition) -> tuple[Any, ...]:
    """The state comes apart from the object, since a recursive function leads back to it."""
    bundled = _bundled.get()
    if bundled is None:
        return object.__new__, (type(task),), vars(task)
    code_digest = None
    if task.cache:
        with suppress(UnknownValueError):  # an error only if it is called
            code_digest = _digest_code(task)
    entry = bundled.setdefault(id(task), _BundledTask(task, len(bundled), code_digest))
    return _arrive, (type(task), entry.position, code_digest), vars(task)


def _arrive(kind: type[TaskDefinition], position: int, code_digest: CodeDigest | None) -> TaskDefinition:
    recorder = running.get()
    assert recorder is not None
    task = recorder.functions[position] = object.__new__(kind)
    recorder._arrived[id(task)] = _BundledTask(task, position, code_digest)
    return task


def _captured(position: int) -> RecordedFuture:
    recorder = running.get()
    assert recorder is not None
    return RecordedFuture(recorder, ~position)


def _numbering(futures: list[Future[Any]]) -> Callable[[Future[Any]], tuple[Any, ...]]:
    """Reduces each future to its position in `futures`, which it fills."""
    positions: dict[int, int] = {}

    def reduce(future: Future[Any]) -> tuple[Any, ...]:
        if positions.setdefault(id(future), len(futures)) == len(futures):
            futures.append(future)
        return _captured, (positions[id(future)],)

    return reduce


def _digest_code(task: TaskDefinition) -> CodeDigest:
    futures: list[Future[Any]] = []
    with futures_pickled_as(_numbering(futures)):
        return CodeDigest(identity(task), futures)


def _spelled_out(
    task: TaskDefinition, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """One form for all the ways to write a call: by position, by keyword, or leaving out a default."""
    try:
        bound = inspect.signature(task.__wrapped__, follow_wrapped=False).bind(*args, **kwargs)
    except (TypeError, ValueError):  # a wrong call fails when it runs, and some builtins have no signature
        return args, kwargs
    bound.apply_defaults()
    return bound.args, bound.kwargs
