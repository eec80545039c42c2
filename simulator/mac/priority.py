"""From a scheduler's `priority` and `target_bler`, functions of one queue, to a compiled policy."""

import dis
import functools
import inspect
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np

from urllcsim.scenarios import InputError

from ..numerics.compiling import compile_callback
from .policy import CALLBACK, REPORT, Policy, Queue

Constants = tuple[tuple[str, bytes], ...]


class _Method(NamedTuple):
    function: Any
    takes_self: bool


def compile_priority(scheduler: Any) -> Policy:
    """The policy of this scheduler, with the present values of the attributes that it reads."""
    names = []
    for function, takes_self in _methods_of(scheduler):
        if any(step.opname == "STORE_ATTR" for step in dis.get_instructions(function)):
            raise InputError(f"{function.__qualname__} may read but not change the queue and self")
        names += _names(function.__code__) * takes_self
    values = dict(_plain({name: getattr(scheduler, name, None) for name in names}))
    # A compiled power of whole numbers overflows or rounds to 0, so 30 is taken for 30.0 if it can.
    reals = {name: value.astype(float) for name, value in values.items() if value.dtype.kind == "i"}
    if reals := {name: real for name, real in reals.items() if (abs(real) < 2**53).all()}:
        with suppress(InputError):  # one of them is an index
            return _policy(scheduler, values | reals)
    return _policy(scheduler, values)


def _policy(scheduler: Any, values: dict[str, np.ndarray]) -> Policy:
    layout = np.dtype([(name, value.dtype, value.shape) for name, value in values.items()], True)
    parameters = np.frombuffer(np.array(tuple(values.values()), layout).tobytes(), np.uint8)
    methods = _methods_of(scheduler)
    callback = _compile(methods, layout, constants_of(scheduler))
    return Policy(callback.address, parameters.copy(), chooses_blocks=len(methods) > 1)


def constants_of(scheduler: Any) -> Constants:
    """The values from outside that its methods read, which Numba freezes as it compiles."""
    return sum((_constants(method.function) for method in _methods_of(scheduler)), ())


def _constants(function: FunctionType) -> Constants:
    names, cells = _names(function.__code__), function.__closure__ or ()
    values = {name: function.__globals__.get(name) for name in names}
    for module in filter(inspect.ismodule, list(values.values())):
        values |= {f"{module.__name__}.{name}": vars(module).get(name) for name in names}
    values |= zip(function.__code__.co_freevars, (c.cell_contents for c in cells), strict=True)
    return tuple((name, value.tobytes()) for name, value in _plain(values))


def _methods_of(scheduler: Any) -> tuple[_Method, ...]:
    names = ["priority"] + ["target_bler"] * callable(scheduler.target_bler)
    return tuple(_method(name, getattr(scheduler, name)) for name in names)


def _method(name: str, bound: Any) -> _Method:
    function = getattr(bound, "__func__", bound)
    function = getattr(function, "py_func", function)
    with suppress(TypeError):
        if inspect.isfunction(function) and inspect.signature(bound).bind("queue"):
            return _Method(function, inspect.ismethod(bound))
    raise InputError(f"A scheduler's {name} must be a method that takes one queue")


def _names(code: CodeType) -> list[str]:
    """The globals and attributes that it reads, in its comprehensions too."""
    inner = [name for each in filter(inspect.iscode, code.co_consts) for name in _names(each)]
    return [*code.co_names, *inner]


def _plain(values: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """Those that are text, numbers, or arrays of numbers."""
    for name, value in values.items():
        with suppress(ValueError):  # rows of unequal length
            if isinstance(value, int | float | str | tuple | list | np.generic | np.ndarray):
                array = np.asarray(value)
                yield from [(name, array)] * (array.dtype.kind in "biuf" or isinstance(value, str))


def _jitable(function: FunctionType) -> Any:
    if not function.__module__.startswith("urllcsim."):
        # Numba knows a function by its identity, and would keep the constants that it first met.
        function = FunctionType(
            function.__code__,
            function.__globals__,
            None,
            function.__defaults__,
            function.__closure__,
        )
    return numba.extending.register_jitable(boundscheck=True, error_model="numpy")(function)


@functools.cache  # never emptied, since policies hold only the callback's address
def _compile(methods: tuple[_Method, ...], layout: np.dtype, _: Constants) -> Any:
    functions, sets_target = [method.function for method in methods], len(methods) > 1
    priority, takes_self = _jitable(functions[0]), methods[0].takes_self
    target = _jitable(functions[1]) if sets_target else priority
    target_takes_self = methods[-1].takes_self

    def rank(parameters_at: Any, reports_at: Any, users: int, busy_at: Any, count: int) -> int:
        reports, sound = numba.carray(reports_at, users, REPORT), True
        try:
            for row in numba.carray(busy_at, count, np.uint64):
                own = reports[row]
                queue = Queue(
                    own.frame,
                    own.user_id,
                    own.user_class,
                    own.frames_left,
                    own.last_served,
                    own.gain,
                    own.fading,
                    own.nats,
                    own.backlog_bits,
                    own.average_bits,
                    own.acks,
                    own.nacks,
                    own.block_error,
                )
                if takes_self:
                    own.priority = priority(numba.carray(parameters_at, 1, layout)[0], queue)
                else:
                    own.priority = priority(queue)
                if sets_target:
                    if target_takes_self:
                        own.block_error = target(numba.carray(parameters_at, 1, layout)[0], queue)
                    else:
                        own.block_error = target(queue)
                sound &= not math.isnan(own.priority)
        except Exception:  # left to escape a callback, it would print a traceback
            sound = False
        return sound

    try:
        return compile_callback(rank, CALLBACK, *functions)
    except (numba.core.errors.NumbaError, KeyError) as error:
        names = " or ".join(function.__qualname__ for function in functions)
        raise InputError(
            f"Numba cannot compile {names}, which may use arithmetic, math, "
            f"numbers and arrays of self, and the queue's {', '.join(Queue._fields)}: "
            f"{_cause(error)}"
        ) from error


def _cause(error: Exception) -> str:
    """The one line of Numba's long report that names what it could not compile."""
    if isinstance(error, KeyError):
        return f"self.{error.args[0]} is none of these"
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    telling = re.compile("Untyped global|Unknown attribute|No conversion|Cannot")
    return next(filter(telling.search, lines), lines[:2][-1])
