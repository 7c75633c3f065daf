"""The sensor: noise, gains, offsets, the fixed pattern and stuck pixels."""
