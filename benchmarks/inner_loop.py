"""One conjugate-gradient iteration on one core, beside what that core's arithmetic and memory allow.

The limits are measured with BLAS: a large float32 matrix product, and a dot product that reads as many
bytes as the iteration's arrays hold. No iteration can beat the larger of the two.
"""

from unittest.mock import patch

import numpy as np
from jobs import timed

import napari_subpixel as sp
from napari_subpixel.model.blur import gaussian_filters
from napari_subpixel.solve import tile
from napari_subpixel.solve.image_solver import solve_image

ITERATIONS = 20
VECTORS = 10  # the image, the preconditioner's two planes, and seven of conjugate gradients


def measure(path):
    from threadpoolctl import threadpool_limits

    equations, image, prior = last_solve(np.load(path))

    def solving(count):
        def work():
            for _ in range(10):
                done = solve_image(equations, np.zeros_like(image), prior, fewest=count, most=count)
                assert done == count

        return timed(work)[0] / 10

    # The difference leaves out what a solve costs before its first iteration.
    seconds = (solving(2 * ITERATIONS) - solving(ITERATIONS)) / ITERATIONS
    flops, size = cost(equations, prior)
    with threadpool_limits(1):
        arithmetic, cache, memory = flop_rate(), read_rate(size * image.size), read_rate(2**30)
    return seconds, (
        f"{1e9 * seconds / image.size:.1f} ns per fine pixel and iteration, on {image.size} pixels. "
        f"Arithmetic: {flops} flops at {arithmetic / 1e9:.0f} GFLOP/s are {1e9 * flops / arithmetic:.1f} ns. "
        f"Memory: {size} bytes, each read once at {cache / 1e9:.0f} GB/s, are {1e9 * size / cache:.1f} ns; "
        f"from main memory, at {memory / 1e9:.0f} GB/s, {1e9 * size / memory:.1f} ns"
    )


def last_solve(stack):
    """The equations, the image and the penalty of a real tile."""
    last = []

    def watched(equations, image, prior, **options):
        last[:] = equations, image, prior
        return solve_image(equations, image, prior, **options)

    with patch.object(tile, "solve_image", watched):
        sp.reconstruct(stack, threads=1)
    return last


def cost(equations, prior):
    """The floating-point operations of one iteration, and the bytes of its arrays, per fine pixel."""
    groups, planes = len(equations.planes), len(equations.offsets)
    taps = equations.filters.size + gaussian_filters(equations.grid.factor / 3).size
    links = groups * (2 * planes - 1) + 2 * len(prior.planes) - 1
    # Each filter runs twice, a tap or a link is a product and a sum, and the vector updates take 14.
    return 2 * (2 * taps + links) + 14, 4 * (groups * planes + len(prior.planes) + VECTORS)


def flop_rate(side=2048):
    matrix = np.ones((side, side), np.float32)
    return 2 * side**3 / timed(lambda: matrix @ matrix)[0]


def read_rate(byte_count):
    first, second = np.ones((2, byte_count // 8), np.float32)
    repeats = -(-(2**30) // byte_count)
    return repeats * byte_count / timed(lambda: [first @ second for _ in range(repeats)])[0]
