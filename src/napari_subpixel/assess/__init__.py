"""How good a result is: coverage, residuals, resolution, uncertainty and notes."""
