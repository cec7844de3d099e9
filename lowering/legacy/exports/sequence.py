"""Offsets become LoDs again, so that a `.pdmodel` takes sequences and uses Paddle's ops on them.

Offsets that an input or a sequence op brings have a *carrier*: the tensor whose LoD they are.
`lod_reset` copies that LoD to each tensor that needs it, since not every op passes one on.
"""

from typing import Any

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import inputs
from xpir.dialects.core.attributes import STR
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import COMPLEX, DYNAMIC, Tensor, tensor_of
from xpir.dialects.pd_op.io import INNER_SUFFIX, LOD_LEVEL, LOD_OF, OFFSETS_SUFFIX
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spell, spells
from xpir.lowering.legacy.lod import RESET_TYPES, ones_like_rows, with_lod_of
from xpir.lowering.legalize import IllegalOp
from xpir.passes.decompose.ragged import offsets_of
from xpir.passes.decompose.rewriting import decompose

_OFFSETS = ("offsets", "ref_offsets", "out_offsets")
_APPEND = "append"
"""On a `lod_reset` that adds a level to the LoD."""
_BY_PRODUCTS = {
    pd_op.GruOp: ("BatchGate", "BatchResetHiddenPrev", "BatchHidden"),
    pd_op.LstmOp: ("BatchGate", "BatchCellPreAct"),
    pd_op.LinearChainCrfOp: ("Alpha", "EmissionExps", "TransitionExps"),
}


def carrier(offsets: SSAValue) -> SSAValue | None:
    op = offsets.owner
    if isinstance(op, pd_op.SequenceOp) and offsets is getattr(op, "out_offsets", None):
        return op.results[0]
    if isinstance(op, pd_op.DataOp) and op.input_name.endswith((OFFSETS_SUFFIX, INNER_SUFFIX)):
        module = op.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        rows = inputs(module).get(op.input_name.rpartition(".")[0])
        return rows.out if rows and LOD_LEVEL in rows.attributes else None
    return None


def restore_lods(module: ModuleOp) -> None:
    """Afterwards only sequence ops read offsets that have a carrier, and their rows have a LoD."""
    measuring = _measure_nested_inputs(module)
    for op in list(module.ops):
        if isinstance(op, pd_op.FetchOp) and (name := op.attributes.get(LOD_OF)):
            _share_lod(op, inputs(module).get(STR.read(name)) if STR.holds(name) else None)
        elif isinstance(op, pd_op.LodResetOp) and op.outer_offsets:
            _reset_two_levels(op, op.outer_offsets)
        elif isinstance(op, pd_op.LodResetOp) and tensor_of(op.x).dtype not in RESET_TYPES:
            _reset_as_float(op)
    if not any(isinstance(op, pd_op.SequenceOp) for op in module.walk()) and not any(
        carrier(op.out) for op in inputs(module).values()
    ):
        return
    decompose(module, lambda op: isinstance(op, pd_op.SequenceOp) and not _is_legal(op))
    for op in list(module.walk()):
        if isinstance(op, pd_op.SequenceOp) and op not in measuring:
            _give_lods(op)
    for value in [result for op in module.walk() for result in op.results]:
        if rows := carrier(value):
            _compute_for_dense_ops(value, rows)


def _share_lod(fetch: pd_op.FetchOp, source: pd_op.DataOp | None) -> None:
    """`lod_reset` would fail on an input that is fed without a LoD."""
    ops = Ops(Emitter.before(fetch))
    if source is not None:
        fetch.operands[0] = with_lod_of(ops.wrap(source.out), ops.wrap(fetch.x)).ir


def _measure_nested_inputs(module: ModuleOp) -> set[object]:
    """Computes both levels of offsets by pooling ones. Returns the ops that read the LoD so."""
    fed, pools = inputs(module), set[object]()
    for name, rows in fed.items():
        levels = [fed.get(name + suffix) for suffix in (INNER_SUFFIX, OFFSETS_SUFFIX)]
        if LOD_LEVEL not in rows.attributes or not all(levels):
            continue
        ops = Ops(Emitter.after(list(fed.values())[-1]))
        counted = ops.wrap(rows.out)
        for level in filter(None, levels):
            uses = list(level.out.uses)
            counted = ones_like_rows(counted, "float64").sequence_pool(level.out, pooltype="SUM")
            pools.add(counted.ir.owner)
            computed = offsets_of(counted.ravel().astype("int64")).ir
            for use in uses:
                use.operation.operands[use.index] = computed
    return pools


def _reset_two_levels(op: pd_op.LodResetOp, outer: SSAValue) -> None:
    """Paddle appends a level to a LoD that no longer fits the rows, as `gather` leaves one."""
    ops = Ops(Emitter.before(op))
    x, inner = ops.wrap(op.x), ops.wrap(op.offsets)
    grouped = inner[1:].lod_reset(outer).gather(ops.filled([x.size(0)], 0, "int64"), 0)
    nested = grouped.lod_reset(inner).ir
    assert isinstance(nested.owner, Operation)
    nested.owner.attributes[_APPEND] = UnitAttr()
    Rewriter.replace_op(op, [], [with_lod_of(ops.wrap(nested), x).ir])


def _reset_as_float(op: pd_op.LodResetOp) -> None:
    """`cast` passes a LoD on, and float32 holds every value of the types that have no kernel."""
    ops = Ops(Emitter.before(op))
    if (x := ops.wrap(op.x)).dtype not in COMPLEX:
        reset = x.astype("float32").lod_reset(ops.wrap(op.offsets)).astype(x.dtype)
        Rewriter.replace_op(op, [], [reset.ir])


def _is_legal(op: Operation) -> bool:
    try:
        spell(op)
    except IllegalOp:
        return False
    return True


def _has_lod(rows: SSAValue, offsets: SSAValue) -> bool:
    maker = rows.owner
    made = maker.sequences_out() if isinstance(maker, pd_op.SequenceOp) else ()
    return rows is carrier(offsets) or (rows, offsets) in made


def _give_lods(op: pd_op.SequenceOp) -> None:
    emit = Emitter.before(op)

    def as_y(offsets: SSAValue) -> SSAValue:
        return offsets if carrier(offsets) else emit.cast(offsets, "int32")

    def with_lod(rows: SSAValue, offsets: SSAValue) -> SSAValue:
        return rows if _has_lod(rows, offsets) else emit(pd_op.LodResetOp, rows, as_y(offsets))

    if isinstance(op, pd_op.LodResetOp):
        op.operands[1] = as_y(op.offsets)
    elif isinstance(op, pd_op.SequenceConcatOp):
        pairs = zip(emit.elements(op.x), emit.elements(op.offsets), strict=True)
        op.operands[0] = emit(builtin.CombineOp, [with_lod(*pair) for pair in pairs])
    elif offsets := getattr(op, "offsets", None):
        op.operands[0] = with_lod(op.operands[0], offsets)


def _reads_lod(user: Operation, index: int) -> bool:
    if isinstance(user, builtin.CombineOp):
        return all(_reads_lod(use.operation, use.index) for use in user.out.uses)
    return isinstance(user, pd_op.SequenceOp) and user.operand_fields()[index].name in _OFFSETS


def _compute_for_dense_ops(offsets: OpResult, rows: SSAValue) -> None:
    """`sequence_pad` is the one op of Paddle's that tells the lengths in a LoD."""
    dense_uses = [use for use in offsets.uses if not _reads_lod(use.operation, use.index)]
    if not dense_uses:
        return
    ops = Ops(Emitter.after(offsets.op))
    x = ops.wrap(rows)
    _, lengths = ops.op(pd_op.SequencePadOp, x, ops.wrap(offsets), ops.filled([1], 0, x.dtype))
    computed = offsets_of(lengths).ir
    for use in dense_uses:
        use.operation.operands[use.index] = computed


@spells(
    *(pd_op.SequenceSoftmaxOp, pd_op.SequenceReverseOp, pd_op.SequenceEnumerateOp),
    *(pd_op.SequenceEraseOp, pd_op.SequenceCtcAlignOp, pd_op.SequenceSliceOp, pd_op.RowConvOp),
    *(pd_op.SequenceReshapeOp, pd_op.SequenceConcatOp, pd_op.SequencePadOp, pd_op.SequenceUnpadOp),
    *_BY_PRODUCTS,
)
def without_offsets(op: PdOp) -> Draft:
    draft = mapped(op, skip=_OFFSETS)
    for slot in _BY_PRODUCTS.get(type(op), ()):
        draft.by_products[slot] = Tensor((DYNAMIC, DYNAMIC), op.kernel_dtype())
    return draft


@spells(pd_op.SequencePoolOp)
def sequence_pool(op: pd_op.SequencePoolOp) -> Draft:
    if op.max_index.uses and op.pooltype != "MAX":
        raise IllegalOp("it gives 'max_index' only for MAX")
    return without_offsets(op)


@spells(pd_op.SequenceConvOp)
def sequence_conv(op: pd_op.SequenceConvOp) -> Draft:
    return without_offsets(op).set(paddingTrainable=op.padding_data is not None)


@spells(pd_op.SequenceExpandOp, pd_op.SequenceExpandAsOp)
def sequence_expand(op: Any) -> Draft:
    if (reference := carrier(op.ref_offsets)) is None:
        raise IllegalOp("it needs a tensor whose LoD 'ref_offsets' is")
    return without_offsets(op).reads(Y=reference)


@spells(pd_op.LodResetOp)
def lod_reset(op: pd_op.LodResetOp) -> Draft:
    if tensor_of(op.x).dtype not in RESET_TYPES:
        raise IllegalOp("it has no kernel for this element type")
    y = carrier(op.offsets) or op.offsets
    draft = Draft(op, "lod_reset").reads(X=op.x, Y=y).writes(Out=op.out)
    return draft.set(append=_APPEND in op.attributes)
