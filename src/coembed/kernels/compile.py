"""How kernels are compiled: serial, without the GIL, and cached where possible."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Full `fastmath` would assume that no NaN or infinity occurs.
OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call. Its cache notices edits to its own file only."""
    try:
        return cast(Function, numba.njit(cache=True, no_cfunc_wrapper=True, **OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable: compile once in each process.
        return cast(Function, numba.njit(**OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile `function` into the kernels that call it. Python cannot call the compiled form.

    Unlike `njit`, this builds no wrappers, and no copy for each constant that is passed.
    """
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))


def operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function for kernels by its LLVM instructions."""
    return cast(Callable[..., Any], intrinsic(typer))
