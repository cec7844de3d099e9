"""Compiles fused kernels with LLVM, for their weights' shapes and the host's vectors.

Only `policy` and `hot` may be imported before a `Jit` has its library: the rest are slow to import,
and some need llvmlite.
"""
