"""Kernels for precision analyses: rounding that is switched at run time, and statistics."""
