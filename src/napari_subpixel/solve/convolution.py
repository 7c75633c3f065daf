"""3 x 3 convolutions between stacks of planes. BLAS would start threads of its own inside each tile's."""

import numpy as np

from ..base.arrays import Array
from ..base.compiled import inlined, kernel

STRIP = 1024  # values finished at a time, so that the sums stay in the fastest cache


def convolved(planes: Array, kernels: Array) -> Array:
    """Correlate (inputs, rows, columns) with (outputs, inputs, 3, 3); `outputs` is a multiple of 3.

    The outermost pixels are padding: zero in `planes`, and zero in the outcome.
    """
    out = np.zeros((len(kernels), *planes.shape[1:]), np.float32)
    _convolve(
        planes.reshape(len(planes), -1),
        kernels.reshape(*kernels.shape[:2], 9),
        planes.shape[2],
        out.reshape(len(out), -1),
    )
    out[:, :, 0] = out[:, :, -1] = 0
    return out


@inlined
def _nine(taps: Array) -> tuple:
    return taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6], taps[7], taps[8]


@inlined
def _added(total: np.float32, taps: tuple, values: tuple) -> np.float32:
    total = total + taps[0] * values[0] + taps[1] * values[1] + taps[2] * values[2]
    total = total + taps[3] * values[3] + taps[4] * values[4] + taps[5] * values[5]
    return total + taps[6] * values[6] + taps[7] * values[7] + taps[8] * values[8]


@kernel
def _convolve(planes: Array, kernels: Array, width: int, out: Array) -> None:
    """Three outputs at a time, which share their reads and keep their 27 taps in registers."""
    one, two, stride = np.uint64(1), np.uint64(2), np.uint64(width)
    inner = planes.shape[1] - 2 * width - 2
    for start in range(0, inner, STRIP):
        top, count = np.uint64(start), np.uint64(min(STRIP, inner - start))
        middle, bottom = top + stride, top + stride + stride
        for output in range(0, len(out), 3):
            first, second, third = out[output], out[output + 1], out[output + 2]
            for number in range(len(planes)):
                plane, taps = planes[number], kernels[output : output + 3, number]
                first_taps, second_taps, third_taps = _nine(taps[0]), _nine(taps[1]), _nine(taps[2])
                for i in range(count):
                    above, level, below = top + i, middle + i, bottom + i
                    values = (
                        (plane[above], plane[above + one], plane[above + two])  # noqa: RUF005
                        + (plane[level], plane[level + one], plane[level + two])
                        + (plane[below], plane[below + one], plane[below + two])
                    )
                    first[level + one] = _added(first[level + one], first_taps, values)
                    second[level + one] = _added(second[level + one], second_taps, values)
                    third[level + one] = _added(third[level + one], third_taps, values)
