"""Ops that draw random numbers. One with a `seed` other than 0 draws the same ones in each run."""

from xdsl.irdl import traits_def

from xpir.dialects.core.attributes import BOOL, DTYPE, F32, I32, I32S, PLACE, STR
from xpir.dialects.core.fields import (
    attribute,
    ints_operand,
    operand,
    optional,
    result,
    scalar_operand,
)
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import require_rank, sizes
from xpir.dialects.core.traits import Random
from xpir.dialects.core.types import FLOATS, INDICES, Ints, Tensor, is_static
from xpir.dialects.pd_op.creation import CreationOp, counts


class RandomOp(PdOp):
    traits = traits_def(Random())


class DropoutOp(RandomOp):
    """`x` with each element zeroed with probability `p`, and scaled in training or in inference."""

    name = "pd_op.dropout"
    x = operand(FLOATS)
    seed_tensor = optional(operand(INDICES))
    p = scalar_operand()
    is_test = attribute(BOOL, False)
    mode = attribute(STR, "downgrade_in_infer", choices=("downgrade_in_infer", "upscale_in_train"))
    seed = attribute(I32, 0)
    fix_seed = attribute(BOOL, False)
    out = result()
    mask = result()

    def infer(self, x: Tensor, seed_tensor: Tensor | None, p: float) -> tuple[Tensor, Tensor]:
        require(not is_static(p) or 0 <= p <= 1, "'p' must lie between 0 and 1")
        return x, x.with_dtype("uint8")

    @property
    def is_random(self) -> bool:
        return not self.is_test


class RreluOp(RandomOp):
    """`x`, times a slope from `lower` to `upper` where it is negative; in inference, their mean."""

    name = "pd_op.rrelu"
    x = operand(FLOATS)
    lower = attribute(F32, 1 / 8)
    upper = attribute(F32, 1 / 3)
    is_test = attribute(BOOL, False)
    out = result()
    noise = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        require(self.lower <= self.upper, "'lower' must not exceed 'upper'")
        return x, x

    @property
    def is_random(self) -> bool:
        return not self.is_test


class UniformOp(RandomOp, CreationOp):
    """Numbers drawn evenly from `min` up to `max`."""

    name = "pd_op.uniform"
    legacy_names = ("uniform_random",)
    shape = ints_operand()
    min = scalar_operand()
    max = scalar_operand()
    dtype = attribute(DTYPE, "float32", choices=sorted(FLOATS))
    seed = attribute(I32, 0)
    place = attribute(PLACE, "undefined")

    def infer(self, shape: Ints, min: float, max: float) -> Tensor:
        return Tensor(sizes(shape), self.dtype)


class GaussianOp(RandomOp, CreationOp):
    """Numbers drawn from a normal distribution."""

    name = "pd_op.gaussian"
    legacy_names = ("gaussian_random",)
    shape = ints_operand()
    mean = attribute(F32, 0.0)
    std = attribute(F32, 1.0)
    seed = attribute(I32, 0)
    dtype = attribute(DTYPE, "float32", choices=sorted(FLOATS))
    place = attribute(PLACE, "undefined")

    def infer(self, shape: Ints) -> Tensor:
        return Tensor(sizes(shape), self.dtype)


class TruncatedGaussianRandomOp(RandomOp, CreationOp):
    """Numbers drawn from the part of a normal distribution that lies between `a` and `b`."""

    name = "pd_op.truncated_gaussian_random"
    low_kernels = frozenset()
    shape = attribute(I32S)
    mean = attribute(F32, 0.0)
    std = attribute(F32, 1.0)
    seed = attribute(I32, 0)
    a = attribute(F32, -2.0)
    b = attribute(F32, 2.0)
    dtype = attribute(DTYPE, "float32", choices=sorted(FLOATS))
    place = attribute(PLACE, "undefined")

    def infer(self) -> Tensor:
        require(self.a <= self.b, "'a' must not exceed 'b'")
        return Tensor(sizes(self.shape), self.dtype)


class RandintOp(RandomOp, CreationOp):
    """Integers drawn evenly from `low` up to, but not including, `high`."""

    name = "pd_op.randint"
    shape = ints_operand()
    low = attribute(I32, 0)
    high = attribute(I32)
    dtype = attribute(DTYPE, "int64", choices=sorted(INDICES))
    place = attribute(PLACE, "undefined")

    def infer(self, shape: Ints) -> Tensor:
        require(self.low < self.high, "'low' must be below 'high'")
        return Tensor(sizes(shape), self.dtype)


class RandpermOp(RandomOp, CreationOp):
    """The integers below `n`, shuffled."""

    name = "pd_op.randperm"
    n = attribute(I32)
    dtype = attribute(DTYPE, "int64")
    place = attribute(PLACE, "undefined")

    def infer(self) -> Tensor:
        return Tensor(sizes([self.n]), self.dtype)


class SeedOp(RandomOp):
    """`seed`, or a random seed if it is 0, for a dropout that must be repeatable."""

    name = "pd_op.seed"
    seed = attribute(I32, 0)
    deterministic = attribute(BOOL, False)
    rng_name = attribute(STR, "")
    force_cpu = attribute(BOOL, False)
    out = result()

    def infer(self) -> Tensor:
        return Tensor((1,), "int32")


class ElementwiseDrawOp(RandomOp):
    x = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x


class BernoulliOp(ElementwiseDrawOp):
    """Ones with the probabilities in `x`, and otherwise zeros."""

    name = "pd_op.bernoulli"


class PoissonOp(ElementwiseDrawOp):
    """Counts drawn from Poisson distributions with the means in `x`."""

    name = "pd_op.poisson"


class MultinomialOp(RandomOp):
    """For each row of weights in `x`, `num_samples` indices drawn in proportion to them."""

    name = "pd_op.multinomial"
    x = operand(FLOATS)
    num_samples = scalar_operand()
    replacement = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, num_samples: int) -> Tensor:
        require_rank(x, 1, 2)
        return Tensor((*x.shape[:-1], *counts(num_samples)), "int64")
