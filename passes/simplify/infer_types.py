"""Infers all of a program's types again, after its inputs or its constants have changed."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.sizes import Sizes, SymbolicSizes
from xpir.dialects.core.op import PdOp, UnknownRank
from xpir.dialects.core.types import (
    DYNAMIC,
    InvalidOp,
    Tensor,
    Type,
    compatible,
    is_static,
    to_ir,
    type_of,
)
from xpir.dialects.pd_op.control_flow import join, yielded_types
from xpir.passes.core.base import Parameters
from xpir.passes.core.constants import SMALL_BYTES, Constants


def infer_types(module: ModuleOp, parameters: Parameters, trust_stated: bool = True) -> None:
    """An `if` whose condition is now constant becomes its branch, as the other may not fit.

    Without `trust_stated`, the sizes in the old types are forgotten.
    """
    constants = Constants(module, parameters, SMALL_BYTES)
    _Inference(constants, trust_stated).block(module.body.block, is_top=True)


class _Inference:
    def __init__(self, constants: Constants, trust_stated: bool) -> None:
        self._constants, self._trust_stated = constants, trust_stated
        self._sizes = SymbolicSizes()
        self._stated: dict[SSAValue, Type] = {}
        """The types as they were, since a loop's body is inferred more than once."""
        self._loops: set[Operation] = set()
        self._loop_depth = 0

    def block(self, block: Block, is_top: bool = False) -> None:
        op = block.first_op
        while op:
            if isinstance(op, pd_op.IfOp) and (branch := self._taken_branch(op)):
                previous = op.prev_op
                _inline(op, branch)
                op = previous.next_op if previous else block.first_op
                continue
            self._op(op)
            if is_top:
                self._use_symbolic_sizes(op)
            op = op.next_op

    def _taken_branch(self, op: pd_op.IfOp) -> Block | None:
        # Until a loop's types have settled, a size in it only seems to be static.
        condition = None if self._loop_depth or op.attributes else self._constants.array(op.cond)
        if condition is None or condition.size != 1:
            return None
        return op.then.block if condition.item() else op.otherwise.block

    def _op(self, op: Operation) -> None:
        if isinstance(op, pd_op.WhileOp):
            self._loop(op)
        elif isinstance(op, pd_op.RunProgramOp):
            _set_types(op.body.block.args, [type_of(value) for value in op.inputs])
            self.block(op.body.block)
        else:
            for region in op.regions:
                _set_types(region.block.args, self._stated_types(region.block.args))
                self.block(region.block)
        if isinstance(op, PdOp) and op.results and not isinstance(op, builtin.ParameterOp):
            _set_types(op.results, self._result_types(op))

    def _stated_types(self, values: Sequence[SSAValue]) -> list[Type]:
        stated = [self._stated.setdefault(value, type_of(value)) for value in values]
        return stated if self._trust_stated else list(map(_without_sizes, stated))

    def _result_types(self, op: PdOp) -> Sequence[Type]:
        stated = self._stated_types(op.results)
        try:
            inferred = stated if isinstance(op, pd_op.OpaqueOp) else op.infer_types()
        except UnknownRank:
            return stated
        return list(map(_meet, inferred, stated))

    def _loop(self, op: pd_op.WhileOp) -> None:
        """The carried types begin as the initial ones, and widen until the body keeps them."""
        body = op.body.block
        carried = [type_of(value) for value in op.inputs]
        stated = self._stated_types(body.args)
        if op in self._loops:  # starting over would take time exponential in the nesting
            carried = list(map(join, carried, map(type_of, body.args)))
        self._loops.add(op)
        self._loop_depth += 1
        while True:
            _set_types(body.args, carried)
            before = carried
            try:
                self.block(body)
                carried = list(map(join, carried, yielded_types(op.body)[1:]))
            except InvalidOp:  # a branch that the first trip skips need not fit its sizes
                if (carried := list(map(join, carried, stated))) == before:
                    raise
            if carried == before:
                break
        self._loop_depth -= 1

    def _use_symbolic_sizes(self, op: Operation) -> None:
        """The analysis follows more arithmetic than `infer` does."""
        self._sizes.visit(op)
        if len(op.results) == 1 and isinstance(type := type_of(op.results[0]), Tensor):
            _set_types(op.results, [_with_known(type, self._sizes.shape(op.results[0]))])


def _inline(op: pd_op.IfOp, branch: Block) -> None:
    last = branch.last_op
    assert last is not None
    results = list(last.operands)
    Rewriter.erase_op(last)
    Rewriter.inline_block(branch, InsertPoint.before(op))
    Rewriter.replace_op(op, [], results)


def _set_types(values: Sequence[SSAValue], types: Sequence[Type]) -> None:
    """In place, since the analyses know values by their identity."""
    for value, type in zip(values, types, strict=True):
        if type != type_of(value):
            value._type = to_ir(type)  # pyright: ignore[reportPrivateUsage]


def _with_known(type: Tensor, shape: Sizes) -> Tensor:
    return type.with_shape(size if isinstance(size, int) else DYNAMIC for size in shape)


def _without_sizes(type: Type) -> Type:
    if isinstance(type, list):
        return [tensor.with_shape([DYNAMIC] * tensor.rank) for tensor in type]
    return type.with_shape([DYNAMIC] * type.rank) if isinstance(type, Tensor) else type


def _meet(inferred: Type, stated: Type) -> Type:
    """A result that nobody wants stays `none`, and a stated size fills in for a dynamic one."""
    if stated is None:
        return None
    if isinstance(inferred, Tensor) and isinstance(stated, Tensor) and compatible(inferred, stated):
        pairs = zip(inferred.shape, stated.shape, strict=True)
        return inferred.with_shape(a if is_static(a) else b for a, b in pairs)
    return inferred
