"""The type that Paddle's `auto_cast` runs an op in."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.ir import Operation

from xpir.dialects.base import PdOp
from xpir.dialects.types import LOW_FLOATS, DType, tensors_in, type_of
from xpir.errors import XpirError, listing
from xpir.passes import amp_lists

CASTABLE = LOW_FLOATS | {"float32"}

_FLOAT32_PARAMETERS = {
    "float16": {"batch_norm", "sync_batch_norm", "layer_norm", "instance_norm"},
    "bfloat16": {"batch_norm", "sync_batch_norm"},
}


@dataclass(frozen=True)
class Policy:
    level: str
    low: DType
    promote: bool
    allowed: frozenset[str]
    blocked: frozenset[str]

    @staticmethod
    def of(
        level: str, low: DType, promote: bool, allow: Iterable[str], block: Iterable[str]
    ) -> Policy:
        """A user's entry takes the op off the opposite default list."""
        allowed, blocked = amp_lists.resolve(allow), amp_lists.resolve(block)
        if both := allowed & blocked:
            raise XpirError(
                f"{listing(sorted(both))} is in both 'allow' and 'block'; keep it in one"
            )
        return Policy(
            level,
            low,
            promote or level != "O2",
            (amp_lists.default_allowed(low) - blocked) | allowed,
            (amp_lists.default_blocked(level) - allowed) | blocked,
        )

    def dtype_for(self, op: PdOp) -> DType:
        if op.name in self.blocked or self.low not in op.low_kernels:
            return "float32"
        if op.name in self.allowed or not self.promote:
            return self.low
        return "float32" if self.level == "OD" or _has_float32_operand(op) else self.low

    def keeps_parameters_wide(self, user: Operation) -> bool:
        """Whether O2 stores in float32 the parameters that this op uses."""
        return user.name.removeprefix("pd_op.") in _FLOAT32_PARAMETERS[self.low]


def _has_float32_operand(op: PdOp) -> bool:
    return any(
        tensor.dtype == "float32"
        for field, value in zip(op.operand_fields(), op.operands, strict=True)
        if field.promotes and not field.stands_for_attribute
        for tensor in tensors_in(type_of(value))
    )
