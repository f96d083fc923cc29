"""`@shoal.task`."""

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, overload

from shoal.errors import InputError
from shoal.runtime.scheduler.futures import Future
from shoal.runtime.sizes import parse_size
from shoal.tasks.driver import start
from shoal.tasks.recorder import Recorder, TaskDefinition, running


class TaskFunction(TaskDefinition):
    """A function whose calls return futures. The plain function is `__wrapped__`."""

    def __init__(self, function: Callable[..., Any], cache: bool, cpus: int, memory: int | None) -> None:
        update_wrapper(self, function, ("__module__", "__name__", "__qualname__", "__doc__"), ())
        self.name = f"{getattr(function, '__name__', type(function).__name__)}()"
        self.cache, self.cpus, self.memory = cache, cpus, memory

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        if recorder := running.get():
            return recorder.call(self, args, kwargs)
        recorder = Recorder(on_driver=True)
        recorder.call(self, args, kwargs)
        return start(recorder)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Future[Any]]:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<shoal.task {self.name}>"


@overload
def task(
    function: Callable[..., Any], /, *, cache: bool = False, cpus: int = 1, memory: int | str | None = None
) -> TaskFunction: ...


@overload
def task(
    *, cache: bool = False, cpus: int = 1, memory: int | str | None = None
) -> Callable[[Callable[..., Any]], TaskFunction]: ...


def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    cache: bool = False,
    cpus: int = 1,
    memory: int | str | None = None,
) -> Any:
    """Make each call of a function run on a worker and return a `Future`.

    Futures among the arguments, and in their lists, tuples and dicts, arrive as values. A task that
    returns a future takes that future's value, so tasks can loop and recurse. A task may be run more
    than once, so it should return the same thing each time.

    Parameters
    ----------
    function
        A function, lambda or method. Leave it out to get a decorator with the other options.
    cache
        Run equal calls once under an Engine, and keep their values in its `checkpoints`.
    cpus
        The CPUs that are set aside for a call. Jobs that the call runs stay within them.
    memory
        Bytes, or a size such as "4GB", set aside in the same way. The default is the CPUs' share.

    Returns
    -------
    callable
        A function whose calls return futures. The plain function is its `__wrapped__`.

    Raises
    ------
    InputError
        If `function` is not callable, or an option is not valid.

    Examples
    --------
    >>> @shoal.task
    ... def add(a, b):
    ...     return a + b
    >>> @shoal.task(cache=True)
    ... def fib(n):
    ...     return n if n < 2 else add(fib(n - 1), fib(n - 2))
    >>> fib(10).result()
    55
    """
    if type(cache) is not bool:
        raise InputError(f"cache must be True or False, not {cache!r}")
    if type(cpus) is not int or cpus < 1:
        raise InputError(f"cpus must be a whole number of at least 1, not {cpus!r}")
    size = None if memory is None else parse_size(str(memory))

    def decorate(function: Callable[..., Any]) -> TaskFunction:
        if not callable(function):
            raise InputError(f"shoal.task takes a function, not {function!r}; its options are keywords")
        plain = function.__wrapped__ if isinstance(function, TaskFunction) else function
        return TaskFunction(plain, cache, cpus, size)

    return decorate if function is None else decorate(function)
