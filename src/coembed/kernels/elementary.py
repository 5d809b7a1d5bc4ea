"""exp and log1p for use inside kernels, as float32 polynomials that the compiler can vectorise.

In float64, which certificates use, they are the library's own functions.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import overload

from coembed.kernels.compile import OPTIONS, operation

_F = np.float32


def decay(x: Any) -> Any:
    """Return exp(-x) for x >= 0. In float32 it stops at exp(-60), as subnormals are slow."""
    return math.exp(-x)


def log1p_small(x: Any) -> Any:
    """Return log(1 + x) for x from 0 to 1."""
    return math.log1p(x)


def log1p(x: Any) -> Any:
    """Return log(1 + x) for any finite x >= 0."""
    return math.log1p(x)


@operation
def _exponent_of(_: Any, number: Any) -> Any:
    """Return the base-2 logarithm of a positive float32, rounded down, from its bits."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        biased = builder.lshr(builder.bitcast(arguments[0], word), word(23))
        return builder.sitofp(builder.sub(biased, word(127)), ir.FloatType())

    return types.float32(types.float32), generate


@operation
def _two_to(_: Any, exponent: Any) -> Any:
    """Return 2 to a whole float32 power, by writing the exponent's bits."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        biased = builder.add(builder.fptosi(arguments[0], word), word(127))
        return builder.bitcast(builder.shl(biased, word(23)), ir.FloatType())

    return types.float32(types.float32), generate


def _decay_single(x: Any) -> Any:
    x = -min(x, _F(60))
    halvings = np.floor(x * _F(1.442695041) + _F(0.5))
    r = x - halvings * _F(0.6931471806)
    tail = _F(1 / 24) + r * (_F(1 / 120) + r * (_F(1 / 720) + r * _F(1 / 5040)))
    return (_F(1) + r * (_F(1) + r * (_F(0.5) + r * (_F(1 / 6) + r * tail)))) * _two_to(halvings)


def _log1p_small_single(x: Any) -> Any:
    z = x / (_F(2) + x)  # log(1 + x) = 2 atanh(z), and z is at most 1/3.
    s = z * z
    tail = _F(2 / 7) + s * (_F(2 / 9) + s * (_F(2 / 11) + s * _F(2 / 13)))
    return z * (_F(2) + s * (_F(2 / 3) + s * (_F(2 / 5) + s * tail)))


def _log1p_single(x: Any) -> Any:
    doublings = _exponent_of(_F(1) + x)
    rest = (_F(1) + x) * _two_to(-doublings) - _F(1) if doublings > 0 else x
    return doublings * _F(0.6931471806) + log1p_small(rest)


def _register(function: Any, single: Any) -> None:
    def choose(x: Any) -> Any:
        return single if x == types.float32 else function

    overload(function, jit_options={"forceinline": True, **OPTIONS})(choose)


_register(decay, _decay_single)
_register(log1p_small, _log1p_small_single)
_register(log1p, _log1p_single)
