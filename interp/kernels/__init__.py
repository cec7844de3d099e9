"""The numpy kernels, in the same families as the ops. `registry` says how to write one."""

from xpir.interp.kernels import (
    activation,
    binary,
    conv,
    creation,
    indexing,
    interpolate,
    linalg,
    manipulation,
    norm,
    pool,
    reduction,
    unary,
)
