"""The type of the `compiled` keyword of the kernels that training spends its time in."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from xpir.interp.native.training.kernels import Training

Compiled: TypeAlias = "Training | None"
