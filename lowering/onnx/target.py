"""What an ONNX opset can express."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import outputs, parameter_types
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.traits import Quantizer
from xpir.dialects.core.types import TensorArray, type_of
from xpir.dialects.onnx import NodeOp
from xpir.errors import XpirError
from xpir.lowering.legalize import IllegalOp, Target
from xpir.lowering.onnx import rules  # noqa: F401  (importing them registers them)
from xpir.lowering.onnx.complex import COMPLEX_RULES, is_complex
from xpir.lowering.onnx.dimensions import Dimensions, name_dimensions
from xpir.lowering.onnx.graph import OPSETS, RULES, Graph, needs_opset
from xpir.lowering.onnx.open_ranks import settle_open_ranks
from xpir.lowering.onnx.quantized_layers import mark_quantizers
from xpir.lowering.onnx.rules.control_flow import use_scalar_conditions
from xpir.lowering.onnx.rules.quantize import DequantizeBeforeLayer
from xpir.lowering.ssa.arrays import create_array
from xpir.passes.core.base import Parameters, apply_patterns
from xpir.passes.core.constants import SMALL_BYTES, Constants
from xpir.passes.decompose.rewriting import Rewrite, decompose
from xpir.passes.fuse.transformer.activations import Gelu
from xpir.passes.fuse.transformer.attention import Attention, StableSoftmax
from xpir.passes.fuse.transformer.formulas import SizedRule
from xpir.passes.fuse.transformer.grouped_heads import GroupedHeads
from xpir.passes.fuse.transformer.masks import BroadcastingWhere
from xpir.passes.fuse.transformer.norms import LayerNorm, NormScale, NormShift, RmsNorm
from xpir.passes.fuse.transformer.pipeline import fuse_layers
from xpir.passes.simplify.cse import merge_repeats
from xpir.passes.simplify.dce import remove_dead_ops
from xpir.passes.simplify.fold_constants import fold_constants
from xpir.passes.simplify.simplify import simplify

DEFAULT_OPSET = 17

LITERALS = (builtin.ConstantOp, pd_op.AssignValueOp, pd_op.FullIntArrayOp)
_BOUNDARY = (pd_op.DataOp, pd_op.FetchOp, builtin.ShadowOutputOp, builtin.ParameterOp)
_PACKING = (builtin.CombineOp, pd_op.AsComplexOp, pd_op.AsRealOp)
_REGIONS = (pd_op.IfOp, pd_op.WhileOp, pd_op.YieldOp)
_BFLOAT16_IN_REGIONS = 16
_FUSIONS: dict[type[SizedRule], int] = {
    LayerNorm: 17,
    NormScale: 17,
    NormShift: 17,
    Gelu: 20,
    RmsNorm: 23,
    BroadcastingWhere: 23,
    StableSoftmax: 23,
    Attention: 23,
    GroupedHeads: 23,
}
"""The first opset with each one's operator. Only float32 is fused, where no rounding is lost."""


class OnnxTarget(Target):
    """Legal are ONNX's nodes, branches and loops, and constants, which become initializers."""

    suffix = ".onnx"
    advice = "choose the opset that is named, or change the model"

    def __init__(self, opset: int | None = None) -> None:
        self.opset = DEFAULT_OPSET if opset is None else opset
        if self.opset not in OPSETS:
            raise XpirError(f"xpir writes the opsets {OPSETS[0]} to {OPSETS[-1]}, not {opset}")
        self.title = f"ONNX opset {self.opset}"
        self.dimensions: list[Dimensions] = []
        """Those of the inputs and outputs, which can be told only before the ops are nodes."""

    def prepare(self, module: ModuleOp, parameters: Parameters) -> None:
        """Simplifies before any op is a node, since only `pd_op` ops are understood."""
        if not outputs(module):
            raise XpirError("an ONNX model needs an output; fetch a value")
        if parameter_types(module).keys() - parameters.keys():
            raise XpirError("legalize: ONNX stores the weights in the graph; give the model's")
        settle_open_ranks(module)
        apply_patterns(module, DequantizeBeforeLayer(), once=True)
        mark_quantizers(module, parameters)
        simplify(module, parameters)
        before = set(module.walk())
        wanted = [rule for rule, since in _FUSIONS.items() if self.opset >= since]
        fuse_layers(module, parameters, wanted, frozenset({"float32"}))
        decompose(module, lambda op: type(op) not in RULES and not op.has_trait(Quantizer))
        if before != set(module.walk()):
            simplify(module, parameters)
        self.dimensions = name_dimensions(module)
        use_scalar_conditions(module)
        self._storable = Constants(module, parameters, SMALL_BYTES)
        self._constants = Constants(module, parameters)

    def workarounds(self, op: Operation) -> Iterator[Rewrite]:
        """A rule is a new object each time, since its products may well need it again."""
        if not isinstance(op, PdOp) or self._is_constant(op):
            return
        if isinstance(op, pd_op.CreateArrayOp):
            yield create_array
        if isinstance(op, builtin.SplitOp | builtin.SliceOp):
            yield partial(_unpack)
        if isinstance(op, builtin.SetParameterOp):
            yield _drop_idle_update
        if function := (COMPLEX_RULES if is_complex(op) else RULES).get(type(op)):
            yield partial(self._apply, function)

    def check(self, op: Operation) -> None:
        if isinstance(op, builtin.SetParameterOp):
            raise IllegalOp("ONNX cannot update weights; export the program for inference")
        # These are gone once their readers are legal, and an illegal reader is named itself.
        if isinstance(op, _PACKING) or self._is_constant(op):
            return
        if isinstance(op, _BOUNDARY + _REGIONS):
            self._check_types(op)
        elif not isinstance(op, NodeOp):
            raise IllegalOp(
                "it has no such op" + (" for complex numbers" if is_complex(op) else "")
            )
        elif op.opset != self.opset:
            raise IllegalOp(f"it is of opset {op.opset}")
        elif _has_bfloat16_array(op):
            raise IllegalOp("its sequences cannot hold bfloat16")

    def finish(self, module: ModuleOp, parameters: Parameters) -> None:
        remove_dead_ops(module)
        fold_constants(module, parameters)
        merge_repeats(module)

    def _apply(self, function: Callable[..., Any], op: PdOp, emit: Emitter) -> Any:
        return Graph(op, emit, self.opset, self._constants).apply(function)

    def _is_constant(self, op: Operation) -> bool:
        if isinstance(op, _BOUNDARY) or not op.results:
            return False
        used = [result for result in op.results if result.uses]
        return isinstance(op, LITERALS) or all(
            isinstance(self._storable.stored(result), np.ndarray | list)
            for result in used or op.results
        )

    def _check_types(self, op: Operation) -> None:
        types = [type_of(value) for value in (*op.operands, *op.results)]
        if is_complex(op) and not isinstance(op, builtin.ParameterOp):
            raise IllegalOp("ONNX Runtime has no complex tensors; take or return their two parts")
        if any(isinstance(type, list) for type in types):
            raise IllegalOp("it has no vectors of tensors; pass the tensors one by one")
        holds_bfloat16 = any(getattr(type, "dtype", None) == "bfloat16" for type in types)
        if isinstance(op, _REGIONS) and holds_bfloat16 and self.opset < _BFLOAT16_IN_REGIONS:
            raise needs_opset(_BFLOAT16_IN_REGIONS)


def _has_bfloat16_array(op: Operation) -> bool:
    types = map(type_of, op.results)
    return any(isinstance(type, TensorArray) and type.dtype == "bfloat16" for type in types)


def _unpack(op: builtin.SplitOp | builtin.SliceOp, emit: Emitter) -> list[SSAValue | None] | None:
    if (parts := builtin.combined_values(op.input)) is None:
        return None
    return [parts[op.index]] if isinstance(op, builtin.SliceOp) else list(parts)


def _drop_idle_update(op: builtin.SetParameterOp, emit: Emitter) -> list[SSAValue | None] | None:
    """In inference, a norm or a quantizer stores its statistics as they were."""
    source = op.value.owner
    is_idle = isinstance(source, builtin.ParameterOp) and source.parameter_name == op.parameter_name
    return [] if is_idle else None
