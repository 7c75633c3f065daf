"""What a sliding window adds to the plan: segments that share a calibration, and transients."""
