"""Ops with which an executor places, shares or checks memory. Most leave the values alone."""

from collections.abc import Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.types import DType
from xpir.lowering.formulas.registry import float32_formula, formula, refuse_unless

_CPU_ALIGNMENT = 4096


@formula(
    "copy_to depend nop npu_identity assign_out__grad straight_through_estimator_grad shadow_feed"
    " enable_check_model_nan_inf enable_check_model_nan_inf_grad disable_check_model_nan_inf"
    " disable_check_model_nan_inf_grad",
    "depend: X Dep[] -> Out",
    "npu_identity: x -> out",
    "shadow_output: x -> out",
    widens=False,
)
def copy(x: Expr, *_: object) -> Expr:
    return x.assign()


@formula("shadow_feed_tensors", widens=False)
def copies(tensors: list[Expr]) -> list[Expr]:
    return [x.assign() for x in tensors]


@formula("", "share_buffer: X[] -> Out[] XOut[]", widens=False)
def share_buffer(tensors: list[Expr]) -> tuple[list[Expr], list[Expr]]:
    """The op that follows overwrites `Out`, and nothing reads `X` after that."""
    return tensors, tensors


@formula("", "delete_var: X[] ->", "nop: X[] ->", widens=False)
def keep_alive_or_free(_: list[Expr]) -> tuple[()]:
    return ()


@formula("", "fill_zeros_like2: X -> Out", widens=False)
def fill_zeros_like(x: Expr, *, dtype: DType = "float32") -> Expr:
    return x.full_like(0, dtype=dtype)


@formula("", "transfer_dtype: X -> Out", widens=False, dtype="out_dtype")
def transfer_dtype(x: Expr, *, dtype: DType) -> Expr:
    return x.cast(dtype=dtype)


@formula(
    "coalesce_tensor",
    "coalesce_tensor: Input[] -> Output[] FusedOutput",
    widens=False,
    size_of_dtype="user_defined_size_of_dtype",
)
def coalesce_tensor(
    tensors: list[Expr],
    *,
    copy_data: bool = False,
    set_constant: bool = False,
    constant: float = 0.0,
    use_align: bool = True,
    align_size: int = -1,
    size_of_dtype: int = -1,
) -> tuple[Sequence[Expr], Expr]:
    """The tensors end to end, each filled up with zeros to a multiple of `align_size` bytes."""
    refuse_unless(copy_data or set_constant, "it only allocates memory for later ops to fill")
    ops, dtype = tensors[0].ops, tensors[0].dtype
    if not copy_data:
        tensors = [x.full_like(constant) for x in tensors]
    item_size = size_of_dtype if size_of_dtype > 0 else DTYPES[dtype].size
    unit = max((align_size if align_size > 0 else _CPU_ALIGNMENT) // item_size, 1)
    parts: list[Expr] = []
    for x in tensors:
        parts.append(x.ravel())
        if use_align:
            gap = -x.size(*range(x.rank)) % unit
            parts.append(ops.filled([gap], 0 if copy_data else constant, dtype))
    return tensors, ops.concat(parts, 0)


@float32_formula("check_numerics", "check_numerics: tensor -> stats values", widens=False)
def check_numerics(x: Expr, *, check_nan_inf_level: int = 0) -> tuple[Expr, Expr]:
    """The counts of NaNs, infinities and zeros; and the largest, least and mean value.

    Level 0 stops the run at a NaN or an infinity. The others only print in Paddle, and not here.
    """
    x = x.astype("float64" if x.dtype == "float64" else "float32")
    kinds = x.isnan(), x.isinf(), x.equal(0)
    counts = x.ops.stack([kind.astype("int64").sum([]) for kind in kinds])
    if check_nan_inf_level == 0:
        x.ops.op(pd_op.AssertOp, counts[:2].sum([]).equal(0), [counts])
    numbers = kinds[0].where(x.ravel()[0], x)
    return counts, x.ops.stack([numbers.max([]), numbers.min([]), x.mean([])]).astype("float32")


@float32_formula("accuracy_check")
def accuracy_check(x: Expr, y: Expr, *, rtol: float, atol: float, equal_nan: bool) -> Expr:
    """Stops the run unless the tensors are close."""
    is_close = x.isclose(y, rtol, atol + 1e-10, equal_nan=equal_nan)
    x.ops.op(pd_op.AssertOp, is_close.all(), [x, y], summarize=8)
    return is_close
