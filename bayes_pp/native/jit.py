"""How functions that only compiled code calls are declared: they neither allocate nor raise."""

from numba import njit

OPTIONS = {"error_model": "numpy", "_nrt": False}
_INNER = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Each states its own rounding rules; left unstated, they would come from whichever caller compiled first.
primitive = njit(**_INNER, fastmath=False)
inlined = njit(**_INNER, fastmath={"contract"}, forceinline=True)
vectorised = njit(**_INNER, fastmath={"reassoc", "contract"})
