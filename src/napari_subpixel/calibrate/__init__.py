"""What the frames reveal: motion, gains, noise, the PSF and the prior."""
