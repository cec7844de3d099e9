"""Compiles fused kernels with LLVM, for their weights' shapes and the host's vectors.

Only `policy` may be imported from outside: most other modules need llvmlite.
"""
