"""What all the rest stands on: errors, checks, limits, threads, compiled kernels and progress."""
