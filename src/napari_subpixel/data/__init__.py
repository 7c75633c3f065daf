"""The user's array with its axes, and its frames as checked linear light."""
