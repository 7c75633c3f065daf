"""Changes of the input change the result only as they should."""

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scoring import rms

from napari_subpixel import reconstruct
from napari_subpixel.samples import simulate

NOISE = 0.01
quick = settings(max_examples=5, derandomize=True, deadline=None, phases=[Phase.generate], database=None)
stacks = st.builds(
    lambda rows, columns, seed: simulate(shape=(rows, columns), frames=12, noise=NOISE, seed=seed).stack,
    st.integers(32, 60),
    st.integers(32, 60),
    st.integers(0, 1000),
)


@quick
@given(stacks, st.floats(1e-4, 1e4), st.floats(-50, 50))
def test_gain_and_offset_pass_through(stack, gain, offset):
    before, after = reconstruct(stack), reconstruct(gain * (stack + offset))
    assert rms(after.image / gain - offset - before.image) < NOISE / 10
    np.testing.assert_allclose(after.shifts, before.shifts, atol=1e-3)


@quick
@given(stacks)
def test_transposing_the_frames_transposes_the_result(stack):
    before, after = reconstruct(stack), reconstruct(stack.swapaxes(1, 2))
    assert rms(after.image.T - before.image) < NOISE / 4
    np.testing.assert_allclose(after.shifts[:, ::-1], before.shifts, atol=2e-3)


@quick
@given(stacks, st.permutations(range(12)))
def test_the_order_of_the_frames_does_not_matter(stack, order):
    before, after = reconstruct(stack), reconstruct(stack[order], reference=order.index(0))
    assert rms(after.image - before.image) < NOISE / 4
    np.testing.assert_allclose(after.shifts, before.shifts[order], atol=2e-3)
