"""Undoes the fusions and the choice of kernels that Paddle Inference's optimizer saves."""

from collections.abc import Sequence, Set
from functools import lru_cache
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import builtin
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.dialects.core.op import OPS
from xpir.lowering.paddle.unfusing import FUSED_OPS, FUSIBLE_OPS, Fusion, unfuse

_ONEDNN = "onednn_op"


@lru_cache(maxsize=1024)
def fusion_of(tag: str) -> Fusion | None:
    dialect, _, name = tag.partition(".")
    if tag == f"{_ONEDNN}.fc":
        return FUSIBLE_OPS[name]
    return FUSED_OPS.get(name) if dialect in ("1", _ONEDNN) else None


def changes_precision(tags: Set[str]) -> bool:
    """The ops of a program in oneDNN's int8 or bfloat16 need their attributes, so stay opaque."""
    return not tags.isdisjoint((f"{_ONEDNN}.quantize", f"{_ONEDNN}.dequantize"))


def plain_tag(tag: str) -> str:
    """oneDNN's dialect repeats Paddle's ops, with attributes that only choose a kernel."""
    dialect, _, name = tag.partition(".")
    is_known = f"pd_op.{name.removesuffix('_')}" in OPS
    return f"1.{name}" if dialect == _ONEDNN and is_known and not fusion_of(tag) else tag


def unfused(
    emit: Emitter, fusion: Fusion, attributes: dict[str, Any], given: Sequence[SSAValue | None]
) -> list[SSAValue]:
    ops = Ops(emit)
    results = unfuse(fusion, attributes, [value and ops.wrap(value) for value in given])
    return [
        emit(builtin.CombineOp, [x.ir for x in each]) if isinstance(each, list) else each.ir
        for each in results
        if each is not None
    ]
