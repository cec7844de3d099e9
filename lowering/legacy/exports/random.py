import math

from xpir.dialects import pd_op
from xpir.formats.refusal import Inexpressible
from xpir.lowering.legacy.export import Export, exports


@exports(pd_op.TruncatedGaussianRandomOp)
def truncated_gaussian(op: pd_op.TruncatedGaussianRandomOp, out: Export) -> None:
    for bound, reach in ((op.a, -2 * abs(op.std)), (op.b, 2 * abs(op.std))):
        if not math.isclose(bound, op.mean + reach, abs_tol=1e-6 * (abs(op.mean) + abs(reach))):
            raise Inexpressible("it cuts only at two standard deviations")
    out.mapped(op, "a", "b")
