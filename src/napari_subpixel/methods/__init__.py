"""One short recipe per method."""
