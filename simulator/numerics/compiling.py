"""How the simulator's inner loops are compiled and kept between runs."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc

from urllcsim.base.cache import cache_dir, digest
from urllcsim.base.progress import log
from urllcsim.base.source import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)

_INLINE = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}
_entry_points: dict[tuple[Any, ...], Callable[..., Any]] = {}
_method_sources: dict[type, str] = {}


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function to run without the GIL, and keep the result in the cache folder.

    Numba's own cache misses a change in another file, so this one is keyed by `source_digest`.
    There is no fastmath: results must not depend on how a loop was vectorised.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    compiled._cache = _KernelCache(function, source_digest(function))
    return compiled


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, and so need not count references to the slices it takes."""
    return kernel(function, _nrt=False, forceinline=True)


def entry_point(compiled: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel without Numba's typing of each call, which takes 1 µs for each NamedTuple.

    Arguments of the same Python classes must always hold arrays of the same dtypes and layouts.
    One whose fields vary in class says how, in `field_classes`.
    """
    key = compiled, *[getattr(each, "field_classes", type(each)) for each in arguments]
    if (found := _entry_points.get(key)) is None:
        found = _entry_points[key] = compiled.compile(tuple(map(numba.typeof, arguments)))
    return found


def call(compiled: Any, *arguments: Any) -> Any:
    return entry_point(compiled, *arguments)(*arguments)


def compile_callback(
    function: Callable[..., Any], signature: Any, *calls: Callable[..., Any]
) -> Any:
    """Compile a C callback around the functions that it `calls`.

    Only our own are kept: what a user's function reads from other files cannot be watched.
    """
    options = {"error_model": "numpy"}
    callback: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
    if all(each.__module__.startswith("urllcsim.") for each in calls):
        callback._cache = _KernelCache(function, source_digest(function, *calls))
    callback.compile()
    return callback


def inlined(function: Function) -> Function:
    """Compile a small function that only kernels call, into each of them."""
    return numba.njit(no_cpython_wrapper=True, **_INLINE)(function)


def subroutine(function: Function) -> Function:
    """As `inlined`, for a function so large that a copy at each call would slow compiling."""
    return numba.njit(no_cpython_wrapper=True, **_INLINE | {"forceinline": False})(function)


def portable(function: Function) -> Function:
    """Leave a function of plain arithmetic as it is for NumPy and torch; let kernels call it."""
    return numba.extending.register_jitable(**_INLINE)(function)


def with_methods(record: Record) -> Record:
    """Let kernels call the public methods of a NamedTuple.

    This is an interface in compiled code: a kernel is compiled once for each class that it is
    given, with that class's methods inlined.
    """
    _method_sources[record] = source_digest(record)
    for name, method in vars(record).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            _declare_method(name, tuple(inspect.signature(method).parameters))
    return record


@functools.cache
def _declare_method(name: str, parameters: tuple[str, ...]) -> None:
    """Once for all classes, since Numba tries only the first declaration of a name."""

    def of_its_class(record: Any, *_arguments: Any) -> Any:
        return getattr(record.instance_class, name, None)

    plain = [inspect.Parameter(p, inspect.Parameter.POSITIONAL_OR_KEYWORD) for p in parameters]
    of_its_class.__signature__ = inspect.Signature(plain)  # type: ignore[attr-defined]
    options = {"strict": False, "jit_options": _INLINE}
    numba.extending.overload_method(numba.types.BaseNamedTuple, name, **options)(of_its_class)


class _KernelCache(NullCache):
    """Numba's cache, in a folder for the source of a kernel and of the methods that it is given.

    It also survives a damaged entry, a full disk, and having nowhere to write.
    """

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        self._function, self._source = function, source

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            loaded = self._on_disk(signature).load_overload(signature, context)
        except Exception:  # a damaged entry can fail in any way
            loaded = None
            with suppress(OSError, RuntimeError):
                self._on_disk(signature).flush()
        if loaded is None:
            _say_compiling()
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, RuntimeError):
            self._on_disk(signature).save_overload(signature, compiled)

    def _on_disk(self, signature: Any) -> FunctionCache:
        folder = digest(self._source, *_sources_in(getattr(signature, "args", signature)))
        shared_dir = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(cache_dir() / "kernels" / folder)
        try:
            return FunctionCache(self._function)
        finally:
            numba.config.CACHE_DIR = shared_dir


def _sources_in(kinds: Iterable[Any]) -> Iterator[str]:
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield _method_sources.get(kind.instance_class, "")
            yield from _sources_in(kind)


@functools.cache
def _say_compiling() -> None:
    log.warning("Compiling for this machine. This takes some seconds, once.")
