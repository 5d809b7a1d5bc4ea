"""A short vector of floats held in registers, for use inside kernels.

The compiler's own vectorisation pays a set-up and a scalar tail on every loop, which dominates
when a loop is one embedding long. These few operations compile to the widest instructions that
the processor has, and their sums come in the same order on each.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from coembed.kernels.compile import operation

WIDTH = 16


class _LanesType(types.Type):  # type: ignore[misc, unused-ignore]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"lanes({dtype})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


register_model(_LanesType)(_LanesModel)


def _is_matrix(matrix: Any) -> bool:
    return isinstance(matrix, types.Array) and matrix.ndim == 2 and matrix.layout == "C"


def _address(context: Any, builder: Any, matrix: Any, arguments: Any) -> Any:
    array = context.make_array(matrix)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:3])
    return builder.bitcast(first, context.get_value_type(_LanesType(matrix.dtype)).as_pointer())


def _indices(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), values)


@operation
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return ``matrix[row, column:column + WIDTH]`` of a C-ordered matrix."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, matrix, arguments), align=1)

    signature = _LanesType(matrix.dtype)(matrix, types.intp, types.intp)
    return (signature, generate) if _is_matrix(matrix) else None


@operation
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Set ``matrix[row, column:column + WIDTH] = lanes``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, matrix, arguments), align=1)

    signature = types.none(matrix, types.intp, types.intp, _LanesType(matrix.dtype))
    return (signature, generate) if _is_matrix(matrix) else None


@operation
def spread(_: Any, value: Any, like: Any) -> Any:
    """Return `value` in every lane, in the precision of the array `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(empty, arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, empty, _indices([0] * WIDTH))

    return _LanesType(like.dtype)(like.dtype, like), generate


@operation
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[0], arguments[1], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return left(left, left, left), generate


@operation
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        vector, half = arguments[0], WIDTH // 2
        while half:
            low = builder.shuffle_vector(vector, vector, _indices(list(range(half))))
            high = builder.shuffle_vector(vector, vector, _indices(list(range(half, 2 * half))))
            vector, half = builder.fadd(low, high), half // 2
        return builder.extract_element(vector, ir.IntType(32)(0))

    return lanes.dtype(lanes), generate
