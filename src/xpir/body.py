"""A program with its inputs and its state turned into arguments, so that it can be called."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT
from xpir.dialects.analysis.queries import inputs, outputs, parameter_ops, updates
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import holds_floats
from xpir.passes.simplify.inline import inline_programs
from xpir.program import Program


@dataclass(frozen=True)
class Body:
    """A program as a block without state: from inputs and parameters to outputs and updates."""

    block: Block
    inputs: list[str]
    parameters: list[str]
    outputs: list[str]
    updates: list[str]
    trainable: list[str]
    """The inputs and parameters that take a gradient."""

    @staticmethod
    def of(program: Program) -> Body:
        module = program.module.clone()
        inline_programs(module)
        block, fed, stored = module.body.block, inputs(module), parameter_ops(module)
        names = list(dict.fromkeys(op.parameter_name for op in stored))
        sources = [*fed.items(), *((op.parameter_name, op) for op in stored)]
        trainable = [
            name
            for name, op in sources
            if getattr(op, "trainable", True)
            and STOP_GRADIENT not in op.attributes
            and holds_floats(op.out)
        ]
        arguments: dict[tuple[str, str], SSAValue] = {}
        for name, op in sources:
            if (op.name, name) not in arguments:
                arguments[op.name, name] = block.insert_arg(op.out.type, len(arguments))
            Rewriter.replace_op(op, [], [arguments[op.name, name]])
        fetched = outputs(module)
        stores = updates(module)
        Emitter.at_end(block).op(
            pd_op.YieldOp, [*(value for _, value in fetched), *stores.values()]
        )
        for op in block.ops:
            if isinstance(op, pd_op.FetchOp | builtin.SetParameterOp | builtin.ShadowOutputOp):
                Rewriter.replace_op(op, [], op.operands[: len(op.results)])
        module.body.detach_block(block)
        return Body(block, list(fed), names, [name for name, _ in fetched], list(stores), trainable)
