"""The BLAS and LAPACK that SciPy ships, for compiled code.

They take matrices by columns, and ours lie by rows: each sees the transpose of what we hold. Pass a letter as
`ord("U")`. A LAPACK routine's last argument is its status, which the call returns.
"""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

LEFT, RIGHT, UPPER, PLAIN, TRANSPOSED = map(ord, "LRUNT")


def _fortran(library: str, name: str) -> Any:
    """Called through a symbol, not an address, so that machine code from an earlier process still links."""
    symbol = f"bayes_pp_{name}"
    llvm.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        for value, kind in zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True):
            if isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.int32)
            pointers.append(
                value if isinstance(kind, types.CPointer) else cgutils.alloca_once_value(builder, value)
            )
        address = ir.IntType(8).as_pointer()
        prototype = ir.FunctionType(ir.VoidType(), [address] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
        builder.call(function, [builder.bitcast(pointer, address) for pointer in pointers])
        return builder.load(pointers[-1])

    @intrinsic
    def routine(_: Any, *arguments: Any) -> Any:
        return types.int32(types.StarArgTuple.from_types(arguments)), generate

    return routine


dgemm = _fortran("blas", "dgemm")
dtrsm = _fortran("blas", "dtrsm")
dgesv = _fortran("lapack", "dgesv")
dgeqrf = _fortran("lapack", "dgeqrf")
dpotrf = _fortran("lapack", "dpotrf")
dpotri = _fortran("lapack", "dpotri")
