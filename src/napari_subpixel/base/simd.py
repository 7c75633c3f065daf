"""SIMD intrinsics for kernels: vectors of sixteen float32 lanes.

numba vectorises long loops, but not sixteen sums side by side. LLVM maps these onto whatever vector
registers the processor has. Indices are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Float32x16")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _Vector) -> None:
        super().__init__(manager, vector_type, _VECTOR)


_VECTOR_TYPE = _Vector()
_operation: Any = intrinsic  # its first argument is numba's own, and not the caller's


def _row(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row], source_etype=_VECTOR)


@_operation
def load(_: Any, array: Any, row: Any) -> Any:
    """`array[row]`, of a contiguous float32 array (rows, LANES)."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, array, *arguments), align=4, typ=_VECTOR)

    return _VECTOR_TYPE(array, types.uint64), generate


@_operation
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """`array[row] = value`"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row(context, builder, array, *arguments[:2]), align=4)

    return types.none(array, types.uint64, _VECTOR_TYPE), generate


@_operation
def broadcast(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _VECTOR_TYPE(types.float32), generate


@_operation
def multiply_add(_: Any, first: Any, second: Any, third: Any) -> Any:
    """`first * second + third`"""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return _VECTOR_TYPE(_VECTOR_TYPE, _VECTOR_TYPE, _VECTOR_TYPE), generate
