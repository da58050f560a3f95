"""Books, the run directory, staleness and kernels."""
