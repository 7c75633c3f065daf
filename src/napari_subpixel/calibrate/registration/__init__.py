"""The motion: coarse on thumbnails, then refined against the image."""
