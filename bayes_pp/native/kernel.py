"""Kernels: routines that are written by hand, compiled once and used by every model.

    @kernel
    def scale(j: int, x: Floats, n: int, factor: float) -> float:
        for i in range(n):
            x[i] *= factor
        return 0.0

    routine = scale(x=Buffer(3), n=3, factor=2.0)

The first parameter is the number that the routine is called with. The others are bound by name when the
routine is made, and are checked against their annotations, since compiled code trusts what it is given.
"""

import ast
import inspect
import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from . import gamma, pointers, special
from .cache import source_digest
from .compiler import address_of
from .pointers import call
from .routine import Argument, Buffer, Callback, Routine, View

type Floats = Any  # a buffer or an array of float64
type Integers = Any  # a buffer or an array of int64
type RandomState = Any  # the chain's four words of uint64
type Callee = Any  # another routine, to be run with `call`
type Callees = Any  # a list of routines


def _holds(dtype: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Buffer | View | np.ndarray) and np.dtype(value.dtype) == dtype


# For each annotation: its letter in `pointers.unpack`, and the test of an argument.
_KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "Floats": ("F", _holds(np.float64)),
    "Integers": ("I", _holds(np.int64)),
    "RandomState": ("G", _holds(np.uint64)),
    "Callee": ("R", lambda value: isinstance(value, Routine | Callback)),
    "Callees": ("I", lambda value: isinstance(value, list)),
    "int": ("n", lambda value: isinstance(value, int | np.integer)),
    "float": ("x", lambda value: isinstance(value, float)),
}


def kernel(function: Callable[..., float]) -> Callable[..., Routine]:
    """Turn a function into a maker of routines. It is compiled when the first routine is made."""
    annotations = inspect.get_annotations(function)
    kinds = {
        name: str(getattr(annotations[name], "__name__", annotations[name]))
        for name in list(inspect.signature(function).parameters)[1:]
    }

    def make(**arguments: Argument) -> Routine:
        if arguments.keys() != kinds.keys():
            raise TypeError(f"{function.__name__} takes {list(kinds)}, not {list(arguments)}")
        for name, kind in kinds.items():
            if not _KINDS[kind][1](arguments[name]):
                raise TypeError(f"{function.__name__}: {name} must be {kind}, not {arguments[name]!r}")
        address = address_of(fingerprint(function), lambda: _unpacking(function, kinds))
        return Routine(address, tuple(arguments[name] for name in kinds))

    return make


def _unpacking(function: Callable[..., float], kinds: dict[str, str]) -> Callable[..., float]:
    """The same body under the calling convention of routines. A wrapper would double the time to compile."""
    [original] = ast.parse(inspect.getsource(function)).body
    assert isinstance(original, ast.FunctionDef)
    letters = "".join(_KINDS[kind][0] for kind in kinds.values())
    module = ast.parse(
        f"def routine(_table, {original.args.args[0].arg}):\n"
        f"    {', '.join(kinds)}, = _unpack(_table, {letters!r})"
    )
    [routine] = module.body
    assert isinstance(routine, ast.FunctionDef)
    routine.body += original.body
    namespace = function.__globals__ | {"_unpack": pointers.unpack}
    exec(compile(module, function.__name__, "exec"), namespace)
    return namespace["routine"]


def generated(text: str, args: list[Argument], **helpers: Any) -> Routine:
    """Compile source that defines `routine`. It may call the special functions and these compiled helpers."""
    return Routine(_address_of_source(text, tuple(helpers.items())), tuple(args))


@cache
def _address_of_source(text: str, helpers: tuple[tuple[str, Any], ...]) -> int:
    namespace = {**vars(pointers), **vars(special), **vars(gamma), **dict(helpers), "np": np, "math": math}
    namespace["__name__"] = "generated"
    called: list[Any] = [namespace.get(name) for name in sorted(set(re.findall(r"(\w+)\(", text)))]
    identity = text + "".join(fingerprint(helper.__wrapped__) for helper in called if _is_compiled(helper))

    def define() -> Any:
        exec(text, namespace)
        return namespace["routine"]

    return address_of(identity, define)


def _is_compiled(value: Any) -> bool:
    return type(value).__module__.startswith("numba") and hasattr(value, "__wrapped__")


@cache
def fingerprint(function: Callable[..., Any]) -> str:
    """Text that changes whenever the function's machine code could: the sources and constants it reaches."""
    files = {Path(pointers.__file__)}
    constants = set()
    seen = set()
    pending = [function]
    while pending:
        current = pending.pop()
        if current in seen:
            continue
        seen.add(current)
        files.add(Path(inspect.getfile(current)))
        for name, value in _globals_read(current):
            if isinstance(value, int | float | tuple):
                constants.add(f"{name} = {value!r}")
            elif _is_compiled(value):
                pending.append(value.__wrapped__)
    return "\n".join([function.__qualname__, *sorted(constants), source_digest(files)])


def _globals_read(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """The function's global names, with those that it may read as attributes of one of our modules."""
    names = function.__code__.co_names
    spaces = [function.__globals__]
    for name in names:
        value = function.__globals__.get(name)
        if isinstance(value, ModuleType) and value.__name__.startswith("bayes_pp"):
            spaces.append(vars(value))
    return ((name, space[name]) for space in spaces for name in names if name in space)


@kernel
def _in_turn(j: int, routines: Callees, count: int) -> float:
    result = 0.0
    for k in range(count):
        result += call(routines[k], j)
    return result


def sequence(routines: list[Routine]) -> Routine:
    """One routine that runs these in turn, and gives the sum of their results, so that a NaN is not lost."""
    return routines[0] if len(routines) == 1 else _in_turn(routines=routines, count=len(routines))


@kernel
def _first_time(j: int, routine: Callee, done: Integers) -> float:
    if done[0]:
        return 0.0
    done[0] = 1
    return call(routine, j)


def once(routines: list[Routine]) -> Routine:
    """For work whose result never changes."""
    return _first_time(routine=sequence(routines), done=Buffer(1, dtype=np.int64))
