"""Ops that have no gradient op: Paddle too writes their gradients with ordinary ops."""

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.types import tensor_of, tensors_in, type_of
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule


@gradient_rule(builtin.CombineOp)
def combine(back: Backward, op: builtin.CombineOp) -> Gradients:
    return zip(op.inputs, back.parts(op.out), strict=True)


@gradient_rule(builtin.SplitOp)
def split_vector(back: Backward, op: builtin.SplitOp) -> Gradients:
    return {"input": [back.gradient(value) for value in op.outputs]}


@gradient_rule(builtin.SliceOp)
def slice_vector(back: Backward, op: builtin.SliceOp) -> Gradients:
    places = range(len(tensors_in(type_of(op.input))))
    return {"input": [back.gradient(op.out) if place == op.index else None for place in places]}


@gradient_rule(
    pd_op.AssignOp,
    pd_op.AssignArrayOp,
    pd_op.FetchOp,
    pd_op.IncrementOp,
    pd_op.PrintOp,
    pd_op.MemcpyOp,
    pd_op.MemcpyD2hOp,
    pd_op.MemcpyH2dOp,
)
def identity(back: Backward, op: pd_op.AssignOp) -> Gradients:
    return {"x": back.gradient(op.out)}


@gradient_rule(pd_op.CastOp)
def cast(back: Backward, op: pd_op.CastOp) -> Gradients:
    return {"x": back.cast(back.dense(op.out), tensor_of(op.x).dtype)}


@gradient_rule(pd_op.ScaleOp)
def scale(back: Backward, op: pd_op.ScaleOp) -> Gradients:
    return {"x": back(pd_op.ScaleOp, back.gradient(op.out), op.scale)}


@gradient_rule(pd_op.AddNOp)
def add_n(back: Backward, op: pd_op.AddNOp) -> Gradients:
    return {"inputs": [back.gradient(op.out)] * len(tensors_in(type_of(op.inputs)))}


@gradient_rule(pd_op.SplitOp, pd_op.SplitWithNumOp)
def split(back: Backward, op: pd_op.SplitOp) -> Gradients:
    return {"x": back(pd_op.ConcatOp, back.dense_parts(op.out), op.axis)}


@gradient_rule(pd_op.CrossEntropyWithSoftmaxOp)
def cross_entropy(back: Backward, op: pd_op.CrossEntropyWithSoftmaxOp) -> Gradients:
    """Its gradient op knows only the loss, but the probabilities may be used too."""
    if back.gradient(op.loss):
        yield op.input, back.gradient_op(op)["input"]
    if (g := back.gradient(op.softmax)) and op.use_softmax:
        g = back(pd_op.SoftmaxGradOp, op.softmax, g, axis=op.axis)
    yield op.input, g


@gradient_rule(pd_op.HuberLossOp)
def huber_loss(back: Backward, op: pd_op.HuberLossOp) -> Gradients:
    """The second order goes through the residual, which is all that its gradient op reads."""
    if back.gradient(op.out):
        yield from zip(op.operands, back.gradient_op(op).values(), strict=True)
    if g := back.gradient(op.residual):
        yield from ((op.input, back(pd_op.ScaleOp, g, -1.0)), (op.label, g))


@gradient_rule(pd_op.UnbindOp)
def unbind(back: Backward, op: pd_op.UnbindOp) -> Gradients:
    return {"input": back(pd_op.StackOp, back.dense_parts(op.out), axis=op.axis)}


@gradient_rule(pd_op.FlipOp, pd_op.ReverseOp)
def flip(back: Backward, op: pd_op.FlipOp) -> Gradients:
    return {"x": back(type(op), back.gradient(op.out), *op.operands[1:], **op.attribute_values())}


@gradient_rule(pd_op.ConjOp, pd_op.AsRealOp, pd_op.AsComplexOp)
def inverse(back: Backward, op: pd_op.ConjOp) -> Gradients:
    others = {pd_op.AsRealOp: pd_op.AsComplexOp, pd_op.AsComplexOp: pd_op.AsRealOp}
    return {"x": back(others.get(type(op), pd_op.ConjOp), back.gradient(op.out))}


@gradient_rule(pd_op.SetValueOp)
def set_value(back: Backward, op: pd_op.SetValueOp) -> Gradients:
    zeros = op.attribute_values() | {"shape": [1], "values": [0.0]}
    return {"x": back(pd_op.SetValueOp, back.gradient(op.out), *op.operands[1:], **zeros)}


@gradient_rule(pd_op.DiagEmbedOp)
def diag_embed(back: Backward, op: pd_op.DiagEmbedOp) -> Gradients:
    axes = {"offset": op.offset, "axis1": op.dim1, "axis2": op.dim2}
    return {"input": back(pd_op.DiagonalOp, back.gradient(op.out), **axes)}


@gradient_rule(pd_op.MovingAverageAbsMaxScaleOp)
def observer(back: Backward, op: pd_op.MovingAverageAbsMaxScaleOp) -> Gradients:
    return {"x": back.gradient(op.out)}


@gradient_rule(pd_op.EinsumOp)
def einsum(back: Backward, op: pd_op.EinsumOp) -> Gradients:
    """Paddle crashes unless the two vectors are taken apart and gathered again."""
    kept = {name: back.elements(getattr(op, name)) for name in ("xshape", "inner_cache")}
    return back.gradient_op(op, **kept)
