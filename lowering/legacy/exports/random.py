import math

from xpir.dialects import pd_op
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.types import VecType, is_static
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells
from xpir.lowering.legalize import IllegalOp


@spells(pd_op.UniformOp)
def uniform(op: pd_op.UniformOp) -> Draft:
    """Its kernel reads a shape tensor only if the attribute is empty."""
    sizes = constant_value(op.shape)
    is_one_tensor = not (isinstance(op.shape.type, VecType) or (sizes and is_static(*sizes)))
    return mapped(op).put("shape", []) if is_one_tensor else mapped(op)


@spells(pd_op.TruncatedGaussianRandomOp)
def truncated_gaussian(op: pd_op.TruncatedGaussianRandomOp) -> Draft:
    for bound, reach in ((op.a, -2 * abs(op.std)), (op.b, 2 * abs(op.std))):
        if not math.isclose(bound, op.mean + reach, abs_tol=1e-6 * (abs(op.mean) + abs(reach))):
            raise IllegalOp("it cuts only at two standard deviations")
    return mapped(op, ["a", "b"])
