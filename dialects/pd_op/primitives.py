"""The ops that decompositions end in. Every other op has a decomposition."""

from xdsl.irdl import traits_def
from xdsl.traits import OpTrait

from xpir.dialects.core.op import OPS


class Core(OpTrait):
    """Decompositions are written with the op. Both of Paddle's formats and ONNX can say it."""


class Irreducible(OpTrait):
    """The op is an algorithm of its own, with no sensible form in core ops."""


_CORE = (
    # Elementwise, of one tensor.
    "cast", "scale", "clip", "pow", "exp", "log", "sqrt", "sin", "cos", "tan", "asin", "acos",
    "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "sigmoid", "relu", "abs",
    "sign", "floor", "ceil", "round", "isnan", "isinf", "logical_not", "bitwise_not",
    # Elementwise, with broadcasting.
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum",
    "elementwise_pow", "equal", "not_equal", "less_than", "less_equal", "greater_than",
    "greater_equal", "where", "logical_and", "logical_or", "logical_xor", "bitwise_and",
    "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift",
    # Along axes.
    "sum", "mean", "prod", "max", "min", "any", "all", "argmax", "argmin", "cumsum", "softmax",
    "matmul",
    # Making tensors.
    "full", "full_int_array", "assign_value", "assign", "arange", "shape64",
    # Moving elements.
    "reshape", "flatten", "squeeze", "unsqueeze", "transpose", "concat", "split", "slice",
    "strided_slice", "expand", "tile", "flip", "pad", "as_real", "as_complex",
    # Indexing by tensors.
    "gather", "gather_nd", "take_along_axis", "put_along_axis", "scatter_nd_add",
)  # fmt: skip

_IRREDUCIBLE = (
    # Windows and resampling.
    "conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose", "pool2d", "pool3d",
    "max_pool2d_with_index", "max_pool3d_with_index", "nearest_interp", "linear_interp",
    "bilinear_interp", "trilinear_interp", "bicubic_interp",
    # Sorting, and results whose size depends on the values.
    "argsort", "topk", "nonzero", "unique",
    # Choosing among boxes.
    "nms", "multiclass_nms3", "matrix_nms", "generate_proposals", "legacy_generate_proposals",
    "distribute_fpn_proposals", "collect_fpn_proposals",
    # Recurrences, transforms and factorizations.
    "rnn", "fft_c2c", "fft_r2c", "fft_c2r", "inverse", "det", "svd", "eig", "eigh", "lstsq",
    # The gradients of windows, resampling, box pooling, `rnn` and `det`.
    "conv2d_grad", "conv3d_grad", "depthwise_conv2d_grad", "conv2d_transpose_grad",
    "conv3d_transpose_grad", "depthwise_conv2d_transpose_grad", "pool2d_grad", "pool3d_grad",
    "max_pool2d_with_index_grad", "max_pool3d_with_index_grad", "nearest_interp_grad",
    "linear_interp_grad", "bilinear_interp_grad", "trilinear_interp_grad", "bicubic_interp_grad",
    "roi_align_grad", "roi_pool_grad", "psroi_pool_grad", "rnn_grad", "det_grad",
    # Random draws.
    "dropout", "uniform", "gaussian", "truncated_gaussian_random", "randint", "randperm", "seed",
    "bernoulli", "poisson", "multinomial",
    # Tensor arrays.
    "create_array", "create_array_like", "assign_array", "array_length", "array_read",
    "array_write_", "array_pop", "slice_array", "slice_array_dense", "array_to_tensor",
    # The program's structure.
    "data", "fetch", "if", "while", "yield", "assert", "print", "run_program", "opaque",
)  # fmt: skip


def mark_primitives() -> None:
    """Gives the listed ops their traits, once every family is defined."""
    for op in OPS.values():
        op.traits = op.traits  # its own from here on: `memcpy` must not inherit `assign`'s trait
    for trait, names in ((Core(), _CORE), (Irreducible(), _IRREDUCIBLE)):
        for name in names:
            op = OPS[f"pd_op.{name}"]
            op.traits = traits_def(*op.traits, trait)
