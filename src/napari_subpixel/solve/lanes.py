"""Sixteen float32 values that a kernel handles as one.

numba vectorises long loops, but not sixteen sums side by side. LLVM maps these onto whatever vector
registers the processor has. Indices are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _Lanes) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_LANES = _Lanes()
_operation: Any = intrinsic  # its first argument is numba's own, and not the caller's


def _row(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row], source_etype=_VECTOR)


@_operation
def load(_: Any, array: Any, row: Any) -> Any:
    """`array[row]`, of a contiguous float32 array (rows, LANES)."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, array, *arguments), align=4, typ=_VECTOR)

    return _LANES(array, types.uint64), generate


@_operation
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """`array[row] = value`"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row(context, builder, array, *arguments[:2]), align=4)

    return types.none(array, types.uint64, _LANES), generate


@_operation
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float32), generate


@_operation
def multiply_add(_: Any, first: Any, second: Any, third: Any) -> Any:
    """`first * second + third`"""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.fadd(
            builder.fmul(*arguments[:2], flags=["contract"]), arguments[2], flags=["contract"]
        )

    return _LANES(_LANES, _LANES, _LANES), generate
