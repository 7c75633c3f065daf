"""What a camera does: optics, motion, sampling and noise. Nothing here estimates."""
