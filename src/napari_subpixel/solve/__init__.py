"""From calibrated frames to an image: priors, conjugate gradients and tiles."""
