import math

from xpir.dialects import pd_op
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells
from xpir.lowering.legalize import IllegalOp


@spells(pd_op.TruncatedGaussianRandomOp)
def truncated_gaussian(op: pd_op.TruncatedGaussianRandomOp) -> Draft:
    for bound, reach in ((op.a, -2 * abs(op.std)), (op.b, 2 * abs(op.std))):
        if not math.isclose(bound, op.mean + reach, abs_tol=1e-6 * (abs(op.mean) + abs(reach))):
            raise IllegalOp("it cuts only at two standard deviations")
    return mapped(op, ["a", "b"])
