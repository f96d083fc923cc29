"""The user's handle on a value that is still being computed."""

import concurrent.futures
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from shoal.errors import ProgramError
from shoal.runtime.cancellation import wait_for
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.runtime.scheduler.tasks import Ref

Value_co = TypeVar("Value_co", covariant=True)
Reducer = Callable[["Future[Any]"], tuple[Any, ...]]

_reducer: ContextVar[Reducer | None] = ContextVar("reducer", default=None)

IDIOM = """Pass it to another task, where it arrives as a value, and return that call:

    @shoal.task
    def finish(value):
        return value + 1

    @shoal.task
    def start():
        return finish(other_task())      # not other_task().result() + 1"""


class Future(Generic[Value_co]):
    """A value that a task will give.

    Calling a `task` returns one. Pass it to another task, where it arrives as its value, or to
    `shoal.table`, or wait for it with `result`. Using it as if it were the value, as in arithmetic or an
    `if`, raises `ProgramError`.

    Examples
    --------
    >>> @shoal.task
    ... def square(n):
    ...     return n * n
    >>> square(square(3)).result()
    81
    """

    def __init__(self) -> None:
        #: Gives the Ref that holds the value, once no more delegation can follow.
        self._backing: concurrent.futures.Future[Ref] = concurrent.futures.Future()

    def result(self) -> Value_co:
        """Wait for the value, and return it.

        Raises
        ------
        ProgramError
            If the task, or one that it depends on, raised an exception. Also if this is called inside a
            task, since a task never waits.

        Examples
        --------
        >>> @shoal.task
        ... def square(n):
        ...     return n * n
        >>> square(3).result()
        9
        """
        try:
            with watched():
                return refs_of([self])[0].result()
        except KeyboardInterrupt:  # also before the wait has begun
            self._interrupt()
            raise

    def done(self) -> bool:
        """Return whether the value or an error is there, without waiting.

        Examples
        --------
        >>> @shoal.task
        ... def square(n):
        ...     return n * n
        >>> future = square(3)
        >>> future.result(), future.done()
        (9, True)
        """
        backing = self._backing
        return backing.done() and (backing.exception() is not None or backing.result().done())

    def _interrupt(self) -> None:
        """Ctrl-C ended a wait for this future."""

    def __repr__(self) -> str:
        return f"<shoal.Future, {'done' if self.done() else 'not done'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if reduce := _reducer.get():
            return reduce(self)
        raise ProgramError(
            "a future is hidden where it cannot be replaced by its value, as in an object, a set or a key. "
            "Pass or return it by itself, or in lists, tuples and the values of dicts"
        )

    def _refuse(self, *_: object, **__: object) -> Any:
        raise ProgramError(
            f"a future was used as if it were its value. Outside a task, call result(). {IDIOM}"
        )

    __hash__ = object.__hash__
    # Left alone, the first row would give wrong answers, and the rest errors that show no way out.
    __bool__ = __eq__ = __ne__ = __format__ = __array__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __int__ = __float__ = __index__ = __round__ = _refuse
    __len__ = __iter__ = __contains__ = __getitem__ = __neg__ = __abs__ = __pow__ = __rpow__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __rmod__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __matmul__ = __rmatmul__ = _refuse
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _refuse


@contextmanager
def futures_pickled_as(reduce: Reducer) -> Iterator[None]:
    """Let futures be pickled and digested in the block, by `reduce`."""
    token = _reducer.set(reduce)
    try:
        yield
    finally:
        _reducer.reset(token)


def future_of(ref: "Ref") -> Future[Any]:
    future: Future[Any] = Future()
    future._backing.set_result(ref)
    return future


def refs_of(futures: Iterable[Future[Any]]) -> list["Ref"]:
    """Wait until each future is backed by a Ref, and fetch no value. The first error is raised at once."""
    futures = list(futures)
    backings = [future._backing for future in futures]
    try:
        wait_for(backings)
    except KeyboardInterrupt:
        for future in futures:
            future._interrupt()
        raise
    return [backing.result() for backing in backings]
