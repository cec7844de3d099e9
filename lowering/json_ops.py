"""Rewrites the ops that a given Paddle 3 would not run as xpir does."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.base import PdOp
from xpir.dialects.types import DType, TensorArray, type_of
from xpir.formats.pir_encoding import LATEST_VERSION
from xpir.formats.pir_versions import has_op
from xpir.formats.refusal import Refusals
from xpir.lowering.expansions import CHANGED_OPS, NEWER_OPS, nothing, unsynchronized
from xpir.passes.base import Pattern, Replacement, Rewriter, apply_patterns


def adapt(module: ModuleOp, version: int, refusals: Refusals) -> None:
    apply_patterns(module, _ForEveryVersion(), _ForOlderVersion(version, refusals), once=True)


class _ForEveryVersion(Pattern[pd_op.RnnOp | pd_op.CreateArrayOp | pd_op.SyncBatchNormOp]):
    def rewrite(self, op: PdOp, emit: Rewriter) -> Replacement:
        match op:
            case pd_op.RnnOp(dropout_state_in=None):  # optional, but Paddle returns a view of it
                state = emit(pd_op.FullOp, shape=[], value=0, dtype="uint8")
                return pd_op.RnnOp(*op.arguments()[:-1], state, **op.attribute_values())
            case pd_op.CreateArrayOp() if (dtype := _written_dtype(op.out)) not in (None, op.dtype):
                return pd_op.CreateArrayOp(dtype=dtype)
            case pd_op.SyncBatchNormOp():
                return unsynchronized(op, emit)
            case _:
                return None


class _ForOlderVersion(Pattern[PdOp]):
    def __init__(self, version: int, refusals: Refusals) -> None:
        self.version, self.refusals = version, refusals
        self.expansions = {op: e for op, e in NEWER_OPS.items() if not has_op(version, op.name)}
        if version < LATEST_VERSION:
            self.expansions |= CHANGED_OPS

    def rewrite(self, op: PdOp, emit: Rewriter) -> Replacement:
        if self.version < LATEST_VERSION and (empty := nothing(op, emit)):
            return empty
        if expand := self.expansions.get(type(op)):
            with self.refusals.watching(op):
                return expand(op, emit)
        return None


def _written_dtype(array: SSAValue) -> DType | None:
    """Paddle wants to know from the start what an array will hold."""
    if isinstance(type := type_of(array), TensorArray) and type.element:
        return type.dtype
    for use in array.uses:
        user = use.operation
        maker = user.parent_op() if isinstance(user, pd_op.YieldOp) else user
        index = use.index - isinstance(maker, pd_op.WhileOp)  # the condition comes first
        if maker and index < len(maker.results):
            result = maker.results[index]
            if isinstance(type_of(result), TensorArray) and (dtype := _written_dtype(result)):
                return dtype
    return None
