"""Runs `pd_kernel` programs on numpy, with true float16 and bfloat16 rounding."""
