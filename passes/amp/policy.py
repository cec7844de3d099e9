"""The type that Paddle's `auto_cast` runs an op in."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from xdsl.ir import Operation

from xpir.dialects.core import discardable
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, DType, InvalidOp, tensors_in, type_of
from xpir.errors import XpirError
from xpir.passes.amp import op_lists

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
        allowed, blocked = op_lists.resolve_both(allow, block)
        return Policy(
            level,
            low,
            promote or level != "O2",
            (op_lists.default_allowed(low) - blocked) | allowed,
            (op_lists.default_blocked(level) - allowed) | blocked,
        )

    def dtype_for(self, op: PdOp) -> DType:
        listed = self._listed(op)
        if not discardable.amp_enabled(op) or listed == "block" or self.low not in op.low_kernels:
            return "float32"
        if listed == "allow" or not self.promote:
            return self.low
        return "float32" if self.level == "OD" or _has_float32_operand(op) else self.low

    def keeps_parameters_wide(self, user: Operation) -> bool:
        """Whether O2 stores in float32 the parameters that this op uses."""
        return user.name.removeprefix("pd_op.") in _FLOAT32_PARAMETERS[self.low]

    def _listed(self, op: PdOp) -> Literal["allow", "block"] | None:
        """The innermost list that names the op."""
        try:
            regions = [_lists(r.allow, r.block) for r in discardable.enclosing_amp_options(op)]
        except InvalidOp:
            raise
        except XpirError as error:
            raise XpirError(
                f"{describe(op)}: in its '{discardable.AMP}' options, {error}"
            ) from None
        for allowed, blocked in (*regions, (self.allowed, self.blocked)):
            if op.name in blocked or op.name in allowed:
                return "block" if op.name in blocked else "allow"
        return None


_lists = lru_cache(maxsize=256)(op_lists.resolve_both)


def _has_float32_operand(op: PdOp) -> bool:
    return any(
        tensor.dtype == "float32"
        for field, value in zip(op.operand_fields(), op.operands, strict=True)
        if field.promotes and not field.stands_for_attribute
        for tensor in tensors_in(type_of(value))
    )
