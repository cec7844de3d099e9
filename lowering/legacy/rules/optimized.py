"""Undoes the fusions that Paddle Inference's optimizer saves."""

from functools import partial
from typing import Any

from xpir.dialects.core.expression import Ops
from xpir.errors import XpirError
from xpir.lowering.legacy.translation import ImportRule, Translation, translates
from xpir.lowering.paddle.unfusing import FUSED_OPS, FUSIBLE_OPS, Fusion, finished, unfuse

_FUSIONS = """fuse_activation fuse_brelu fuse_relu fuse_relu_before_depthwise_conv fuse_with_relu
    fuse_residual_connection fused_reshape_Out fused_reshape_X fused_reshape_Y fused_transpose_Out
    fused_transpose_X fused_transpose_Y fused_reshape2_shape fused_squeeze2_axes
    fused_unsqueeze2_axes""".split()  # noqa: SIM905
"""The attributes in which it records them on plain ops."""


def _translate(fusion: Fusion, op: Translation) -> None:
    ops = Ops(op)

    def read(slot: str) -> Any:
        if slot.endswith("[]"):
            return [ops.wrap(value) for value in op.inputs(slot[:-2])]
        value = op.optional_input(slot)
        return value and ops.wrap(value)

    operands = [read(slot) for slot in fusion.inputs.split()]
    if not all(operands[:2]):
        raise XpirError(f"it needs the inputs {' and '.join(fusion.inputs.split()[:2])}")
    results = unfuse(fusion, op.source.attributes, operands)
    for slot, result in zip(fusion.outputs.split(), results, strict=True):
        if not slot.endswith("[]"):
            op.bind(result.ir, slot)
        elif result is not None:
            op.bind_all([each.ir for each in result], slot[:-2])


for legacy_type, fusion in FUSED_OPS.items():
    translates(legacy_type)(partial(_translate, fusion))


def apply_with_fusions(rule: ImportRule, op: Translation) -> None:
    """Applies a plain op's rule, and whatever has been fused into the op."""
    source = op.source
    is_fused = any(map(source.attributes.get, _FUSIONS))
    is_fused |= source.attributes.get("fused_output_scale", 1) != 1
    has_bias = "conv" in source.type and source.inputs.get("Bias")
    if source.type in FUSIBLE_OPS and (is_fused or has_bias):
        return _translate(FUSIBLE_OPS[source.type], op)
    if is_fused and source.type.endswith("_grad"):
        raise XpirError("it was fused for one backend; use the original model")
    rule(op)
    if is_fused and source.type not in FUSED_OPS:
        attributes = {name.lower(): value for name, value in source.attributes.items()}
        slot = next((each for each in ("Out", "Y") if each in source.outputs), "Output")
        result = Ops(op).wrap(op.bound[source.outputs[slot][0]])
        op.bind(finished(attributes, result).ir, slot)
    return None
