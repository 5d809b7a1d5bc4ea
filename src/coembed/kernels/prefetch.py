"""Asking for memory before it is needed."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from coembed.kernels.compile import operation

LINE_BYTES = 64


@operation
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring the line with ``matrix[row, column]`` into the cache, and do not wait."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        cell = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:])
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        # The flags say: for reading, into the second level, as data.
        builder.call(function, [builder.bitcast(cell, pointer), flag(0), flag(2), flag(1)])

    return types.none(matrix, types.intp, types.intp), generate
