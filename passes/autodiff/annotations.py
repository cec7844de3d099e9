"""An annotation changes no value. Propagation finds the gradient's placements from its users."""

from xpir.dialects import pd_dist
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule


@gradient_rule(pd_dist.ShardTensorOp, pd_dist.ReshardOp)
def annotation(back: Backward, op: pd_dist.PlacingOp) -> Gradients:
    return {"x": back.gradient(op.out)}
