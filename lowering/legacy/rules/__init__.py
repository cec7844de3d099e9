"""Translation rules, in the same families as the ops."""

from xpir.lowering.legacy.rules import (
    activation,
    binary,
    conv,
    creation,
    indexing,
    interpolate,
    io,
    linalg,
    manipulation,
    norm,
    pool,
    reduction,
    unary,
)
