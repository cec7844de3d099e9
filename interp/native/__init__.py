"""Compiles fused kernels with LLVM, for the shapes that they meet and the host's vectors.

Only `policy` may be imported from outside: most other modules need llvmlite.
"""
