"""The calling convention of compiled routines.

Every routine is `double routine(int64 *args, int64 j)`. `args` holds integers and the addresses of arrays and
of other routines; a routine's own address stands just before its arguments. So kernels are compiled once, for
all models, and call a model's generated code without being linked to it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

INTEGERS = types.CPointer(types.int64)
SIGNATURE = types.float64(INTEGERS, types.int64)
_KINDS = {
    "F": types.CPointer(types.float64),
    "I": INTEGERS,
    "G": types.CPointer(types.uint64),
    "R": INTEGERS,
    "n": types.int64,
    "x": types.float64,
}


@intrinsic(prefer_literal=True)
def unpack(_: Any, args: Any, kinds: Any) -> Any:
    """The arguments, by letter: Floats, Integers, a random Generator, a Routine, a count n or a real x."""
    if not isinstance(kinds, types.StringLiteral):
        return None
    result = types.Tuple([_KINDS[kind] for kind in kinds.literal_value])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = []
        for place, kind in enumerate(result):
            word = builder.load(builder.gep(values[0], [ir.IntType(64)(place)]))
            convert = builder.inttoptr if isinstance(kind, types.CPointer) else builder.bitcast
            items.append(convert(word, context.get_value_type(kind)))
        return context.make_tuple(builder, result, items)

    return result(args, kinds), generate


@intrinsic
def call(_: Any, routine: Any, j: Any) -> Any:
    """Run a routine, given as a pointer or as its address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        table = builder.inttoptr(values[0], word.as_pointer()) if routine == types.int64 else values[0]
        function = ir.FunctionType(ir.DoubleType(), [word.as_pointer(), word]).as_pointer()
        return builder.call(
            builder.inttoptr(builder.load(table), function), [builder.gep(table, [word(1)]), values[1]]
        )

    return types.float64(routine, types.int64), generate


@intrinsic
def shifted(_: Any, pointer: Any, by: Any) -> Any:
    return pointer(pointer, types.int64), lambda _, builder, __, values: builder.gep(values[0], [values[1]])


@intrinsic
def accumulate(_: Any, total: Any, term: Any) -> Any:
    """total + term, in any order: this sum may be vectorised, and nothing else is rearranged."""
    signature = types.float64(types.float64, types.float64)
    return signature, lambda _, builder, __, values: builder.fadd(*values, flags=("reassoc",))


@intrinsic
def choose(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """a if condition else b, without a branch: quicker to compile, and to run."""
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda _, builder, __, values: builder.select(*values)


@intrinsic
def to_bits(_: Any, x: Any) -> Any:
    signature = types.int64(types.float64)
    return signature, lambda _, builder, __, values: builder.bitcast(values[0], ir.IntType(64))


@intrinsic
def from_bits(_: Any, x: Any) -> Any:
    signature = types.float64(types.int64)
    return signature, lambda _, builder, __, values: builder.bitcast(values[0], ir.DoubleType())
