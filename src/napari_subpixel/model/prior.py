"""What is expected of a scene before the frames are seen."""

from dataclasses import dataclass

# The neighbour that each of the four differences subtracts, as (row, column).
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (-1, 1))
DEGREES = (0, 90, 45, 135)


@dataclass(frozen=True)
class Prior:
    """The rule that turns the local roughness of one channel into its edge weights.

    Attributes
    ----------
    slope : float
        The scene's root-mean-square gradient, in input units per input pixel.
    strength : float
        How firmly the image is held smooth, relative to that gradient.
    sparsity : float
        0 smooths everywhere alike; towards 1, flat areas are smoothed more and edges less.
    floor : float
        The least edge weight, as a share of the samples' weight. It bounds how far errors are amplified.
    emission : bool
        Whether the scene is light on a background. The weights then also fall with the height above it.
    """

    slope: float
    strength: float
    sparsity: float
    floor: float = 0.0
    emission: bool = False
