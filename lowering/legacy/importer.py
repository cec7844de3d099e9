"""Turns a legacy program, whose variables are written many times, into immutable values."""

from collections.abc import Mapping

from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import builtin, pd_op
from xpir.dialects.attributes import I64S
from xpir.dialects.emitter import Emitter
from xpir.dialects.module import drop_implied_stop_gradients, stop_gradient, suggest_name
from xpir.dialects.pd_op.io import DECLARED_SHAPE
from xpir.dialects.types import ELEMENT_TYPES, Tensor, from_paddle_shape
from xpir.errors import XpirError, listing
from xpir.formats.program_desc import LegacyOp, LegacyProgram, Variable
from xpir.lowering.legacy import rules  # noqa: F401  (importing them registers them)
from xpir.lowering.legacy.translation import RULES, Translation

_STRUCTURAL_SIZE = 4
"""In an input that Paddle does not check, sizes up to this are channels or coordinates."""

# Paddle's optimisers for one backend record their fusions in these attributes.
_FUSIONS = """fuse_activation fuse_brelu fuse_relu fuse_relu_before_depthwise_conv fuse_with_relu
    fuse_residual_connection fused_reshape_Out fused_reshape_X fused_reshape_Y fused_transpose_Out
    fused_transpose_X fused_transpose_Y""".split()  # noqa: SIM905


def translate(program: LegacyProgram, stored: Mapping[str, Tensor]) -> ModuleOp:
    """`stored` gives the types in the weights file, which are surer than the declared ones."""
    unknown = {op.type: op for block in program.blocks for op in block.ops if op.type not in RULES}
    if places := [str(op.origin) for type, op in unknown.items() if type != "feed"]:
        raise XpirError(f"xpir does not support {listing(places, 100)}; see docs/ops.md")
    return _Importer(program, stored).module()


class _Importer:
    def __init__(self, program: LegacyProgram, stored: Mapping[str, Tensor]) -> None:
        self.program = program
        self.stored = stored
        self.variables = program.blocks[0].variables
        self.block = Block()
        self.emit = Emitter.at_end(self.block)
        self.values: dict[str, SSAValue] = {}
        self.parameters: dict[str, SSAValue] = {}
        self.history: list[Translation] = []

    def module(self) -> ModuleOp:
        ops = self.program.blocks[0].ops
        for name in self._feed_names(ops):
            self._input(self._variable(name))
        for op in ops:
            if op.type != "feed":
                self._translate(op)
        for name, variable in self.program.stored_variables().items():
            if name in self.stored and name not in self.parameters:
                self.values.setdefault(name, self._parameter(variable))
            if self.values.get(name) is not self.parameters.get(name):
                self.emit.op(builtin.SetParameterOp, self.values[name], parameter_name=name)
        module = ModuleOp(Region(self.block))
        drop_implied_stop_gradients(module)
        return module

    def read(self, name: str) -> SSAValue:
        if name not in self.values:
            if not (variable := self._variable(name)).is_stored:
                raise XpirError(f"it reads '{name}', which is neither fed, stored nor computed")
            self.values[name] = self._parameter(variable)
        return self.values[name]

    def write(self, name: str, value: SSAValue) -> None:
        self.values[name] = value

    def _feed_names(self, ops: list[LegacyOp]) -> list[str]:
        feeds = sorted(
            (op for op in ops if op.type == "feed"), key=lambda op: op.attributes.get("col", 0)
        )
        fed = [name for op in feeds for name in op.outputs.get("Out", ())]
        return fed or [
            name for name, variable in self.variables.items() if variable.need_check_feed
        ]

    def _variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise XpirError(f"the variable '{name}' is not declared")
        return self.variables[name]

    def _declared_type(self, variable: Variable) -> Tensor:
        if variable.kind != "LOD_TENSOR" or variable.dtype not in ELEMENT_TYPES:
            kind = variable.dtype if variable.kind == "LOD_TENSOR" else variable.kind
            raise XpirError(f"'{variable.name}' has the type {kind}, which xpir does not support")
        return Tensor(from_paddle_shape(variable.shape), variable.dtype)

    def _input(self, variable: Variable) -> None:
        shape = declared = [max(size, -1) for size in variable.shape]
        if not variable.need_check_feed:
            shape = [n if axis and n <= _STRUCTURAL_SIZE else -1 for axis, n in enumerate(declared)]
        dtype = self._declared_type(variable).dtype
        op = self.emit.op(pd_op.DataOp, input_name=variable.name, shape=shape, dtype=dtype)
        if shape != declared:
            op.attributes[DECLARED_SHAPE] = I64S.encode(declared)
        if variable.stop_gradient:
            stop_gradient(op)
        suggest_name(op.out, variable.name)
        self.write(variable.name, op.out)

    def _parameter(self, variable: Variable) -> SSAValue:
        op = self.emit.op(
            builtin.ParameterOp,
            parameter_name=variable.name,
            trainable=not variable.stop_gradient,
            result_types=[self.stored.get(variable.name) or self._declared_type(variable)],
        )
        suggest_name(op.out, variable.name)
        self.parameters[variable.name] = op.out
        return op.out

    def _translate(self, source: LegacyOp) -> None:
        op = Translation(source, self, Builder(InsertPoint.at_end(self.block)))
        try:
            if fused := [name for name in _FUSIONS if source.attributes.get(name)]:
                raise XpirError(
                    f"it was fused for one backend ('{fused[0]}'); use the original model"
                )
            RULES[source.type](op)
            if op.unread:
                raise XpirError(f"xpir does not support its input '{min(op.unread)}'")
        except (XpirError, LookupError, TypeError, ValueError) as error:
            raise XpirError(f"cannot translate {source.origin}: {error}") from None
        self.history.append(op)
        for name, value in op.bound.items():
            self.write(name, value)
        first = self.variables.get(next(iter(source.origin.values), ""))
        owner = op.bound[first.name].owner if first and first.name in op.bound else None
        if (
            first
            and first.stop_gradient
            and isinstance(owner, Operation)
            and owner.location is op.location
        ):
            stop_gradient(owner)
