from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import Rewriter
from xdsl.traits import Commutative

from xpir.dialects.core.attributes import AttributeNumbers
from xpir.dialects.core.traits import is_pure
from xpir.passes.core.base import Parameters, Pass


def _identity(op: Operation, numbers: AttributeNumbers) -> Hashable:
    operands = sorted(op.operands, key=id) if op.has_trait(Commutative) else op.operands
    types = tuple(numbers.of(result.type) for result in op.results)
    return (
        op.name,
        tuple(operands),
        numbers.named(op.properties),
        numbers.named(op.attributes),
        types,
    )


def _merge_repeats(
    block: Block, seen: ChainMap[Hashable, Operation], numbers: AttributeNumbers
) -> None:
    for op in block.ops:
        for region in op.regions:
            for inner in region.blocks:
                _merge_repeats(inner, seen.new_child(), numbers)
        if op.results and not op.regions and is_pure(op):
            first = seen.get(key := _identity(op, numbers))
            if first is None:
                seen[key] = op
            else:
                Rewriter.replace_op(op, [], first.results)


def merge_repeats(module: ModuleOp) -> None:
    _merge_repeats(module.body.block, ChainMap(), AttributeNumbers())


@dataclass(frozen=True)
class CsePass(Pass):
    """Computes once what is computed twice. Random ops are never merged."""

    name = "cse"
    _runs_on_shards = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        merge_repeats(module)
