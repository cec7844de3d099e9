from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects import pd_op
from xpir.dialects.core.locations import Location
from xpir.dialects.core.op import PdOp
from xpir.errors import blaming
from xpir.passes.amp import op_lists
from xpir.passes.amp.auto_cast import overflowing_ops
from xpir.passes.amp.low_set import can_run_low, run_low
from xpir.passes.amp.overflow import ConstantRanges
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.core.value_names import kind_of

# Legacy names: `sum` is `add_n`, and `mean` is the mean of all elements, not `reduce_mean`.
BLOCKED_BY_DEFAULT = frozenset(
    [
        "c_softmax_with_cross_entropy",
        "c_softmax_with_multi_label_cross_entropy",
        "conv2d_transpose",
        "cross_entropy",
        "cross_entropy2",
        "exp",
        "log",
        "mean",
        "reduce_sum",
        "sigmoid_cross_entropy_with_logits",
        "softmax_with_cross_entropy",
        "square",
        "sum",
    ]
)


def legacy_type(op: PdOp) -> str:
    """The op type that Paddle Inference's lists know the op by."""
    return Location.of(op.location).legacy_op or next(iter(op.legacy_names), kind_of(op))


@dataclass(frozen=True)
class ConvertToMixedPrecisionPass(Pass):
    """Runs ops in a low type where Paddle Inference's convert_to_mixed_precision would.

    Unlike `auto_cast` it never promotes: every op with a low kernel runs low unless it is blocked.
    """

    name = "convert-to-mixed-precision"

    dtype: Literal["float16", "bfloat16"] = "float16"
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    let_overflow: bool = False
    """Whether weights and constants that are too large become inf, to show what Paddle would do."""

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        with blaming(self.name):
            allowed, blocked = op_lists.resolve_both(self.allow, self.block)
            low = {
                op
                for op in module.walk()
                if can_run_low(op, self.dtype)
                and op.name not in blocked
                and (op.name in allowed or legacy_type(op) not in BLOCKED_BY_DEFAULT)
            }
            too_large = overflowing_ops(module, ConstantRanges(parameters), self.dtype)
            if self.let_overflow:  # the converter checks the constants of `scale` alone
                too_large = {op for op in too_large if isinstance(op, pd_op.ScaleOp)}
            low -= too_large
            run_low(module, parameters, self.dtype, low)
