"""What every layer uses: windows, compiled kernels, progress steps and workers."""
