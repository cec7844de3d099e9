from collections.abc import Sequence

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Ops
from xpir.lowering.legacy.mapping import Ints, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

_SHAPE = Ints("shape", "ShapeTensor", "ShapeTensorList", ())

maps(pd_op.RreluOp)
maps(
    pd_op.DropoutOp,
    seed_tensor="Seed",
    p=Scalar("dropout_prob", default=0.5),
    mode="dropout_implementation",
)
maps(pd_op.RandpermOp)
maps(pd_op.SeedOp)
maps(pd_op.BernoulliOp)
maps(pd_op.PoissonOp)
maps(pd_op.MultinomialOp, num_samples=Scalar("num_samples", default=1))

RANDINT = maps(pd_op.RandintOp, shape=_SHAPE)
GAUSSIAN = maps(pd_op.GaussianOp, shape=_SHAPE)
TRUNCATED = maps(pd_op.TruncatedGaussianRandomOp)
UNIFORM = maps(
    pd_op.UniformOp, shape=_SHAPE, min=Scalar("min", default=-1.0), max=Scalar("max", default=1.0)
)


def _shape(op: Translation) -> SSAValue | Sequence[int | SSAValue]:
    if not (like := op.optional_input("Input")):
        return op.ints_from("shape", "ShapeTensor", "ShapeTensorList", ())
    shape = list(op.attribute("shape"))
    shape[op.attribute("output_dim_idx", 0)] = op.size(like, op.attribute("input_dim_idx", 0))
    return shape


@translates("uniform_random", "uniform_random_batch_size_like")
def uniform(op: Translation) -> None:
    """It can also set `diag_num` elements, `diag_step` apart, to `diag_val`."""
    drawn = op(pd_op.UniformOp, **UNIFORM.fields(op) | {"shape": _shape(op)})
    if count := op.attribute("diag_num", 0):
        step, values = op.attribute("diag_step", 0) + 1, [op.attribute("diag_val", 1.0)]
        flat = op.reshape(drawn, [-1])
        flat = op(pd_op.SetValueOp, flat, [0], [count * step], [step], axes=[0], values=values)
        drawn = op.reshape(flat, op(pd_op.ShapeOp, drawn))
    op.bind(drawn)


@translates("gaussian_random", "gaussian_random_batch_size_like")
def gaussian(op: Translation) -> None:
    GAUSSIAN.translate(op, shape=_shape(op))


@translates("truncated_gaussian_random")
def truncated_gaussian(op: Translation) -> None:
    """Before it had bounds of its own, it cut at two standard deviations."""
    mean, reach = op.attribute("mean", 0.0), 2 * abs(op.attribute("std", 1.0))
    TRUNCATED.translate(op, a=op.attribute("a", mean - reach), b=op.attribute("b", mean + reach))


@translates("randint")
def randint(op: Translation) -> None:
    """Paddle 3's op has no seed. With one, every run must draw the same numbers."""
    if not (seed := op.attribute("seed", 0)):
        RANDINT.translate(op)
        return
    fields = RANDINT.fields(op)
    fractions = Ops(op).uniform(fields["shape"], 0.0, 1.0, dtype="float64", seed=seed)
    span = fractions.ops.number(fields["high"] - fields["low"], "float64")
    drawn = (fractions * span).floor().astype(fields["dtype"])
    op.bind(drawn.add(drawn.ops.number(fields["low"], drawn.dtype)).ir)


@translates("sampling_id")
def sampling_id(op: Translation) -> None:
    """For each row, the first column where the running sum passes a draw, or else the last."""
    x, seed = Ops(op).wrap(op.input()), op.attribute("seed", 0)
    bounds = op.attribute("min", 0.0), op.attribute("max", 1.0)
    draws = x.ops.uniform([x.size(0), 1], *bounds, dtype=x.dtype, seed=seed)
    passed = (x.cumsum(1) <= draws).astype("int64").sum([1])
    op.bind(passed.minimum(x.ops.tensor(x.size(1) - 1)).ir)
