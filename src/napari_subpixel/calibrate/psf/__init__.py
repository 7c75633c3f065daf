"""The point spread function."""
