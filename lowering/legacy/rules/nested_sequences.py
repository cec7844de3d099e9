"""Beam search, and the tensor arrays in which it keeps each step's sequences with their LoD."""

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Ops
from xpir.errors import XpirError
from xpir.lowering.legacy.lod import LodLost, offsets_name
from xpir.lowering.legacy.translation import LOD_RULES, RULES, Translation, translates


def _offset_arrays(op: Translation, array: str) -> list[SSAValue]:
    """Beside an array of sequences lies an array for each level of their offsets."""
    return [held for level in (0, 1) if (held := op.names.held(offsets_name(array, level)))]


def array_write(op: Translation) -> None:
    RULES["write_to_array"](op)
    lods, (name,) = op.names.lods, op.source.outputs["Out"]
    if not lods.follows_arrays:
        return
    levels, arrays = lods.levels_of(op.input()), _offset_arrays(op, name)
    is_first = isinstance(op.names.read(name).owner, pd_op.CreateArrayOp)
    if is_first and op.builder.insertion_point.block.parent is None and not arrays:
        arrays = [op(pd_op.CreateArrayOp, dtype="int64") for _ in levels]
    if len(arrays) != len(levels) and (arrays or len(levels) == 1):
        raise LodLost
    for level, (array, offsets) in enumerate(zip(arrays, levels, strict=False)):
        longer = op(pd_op.ArrayWriteOp, array, offsets, op.input("I"))
        op.names.write(offsets_name(name, level), longer)


def array_read(op: Translation) -> None:
    RULES["read_from_array"](op)
    if arrays := _offset_arrays(op, op.source.inputs["X"][0]):
        *outer, offsets = (op(pd_op.ArrayReadOp, array, op.input("I")) for array in arrays)
        op.names.lods.give(op.bound[op.source.outputs["Out"][0]], offsets, outer=outer)


LOD_RULES.update(write_to_array=array_write, read_from_array=array_read)


def _bind(op: Translation, results: dict[str, SSAValue], outer: SSAValue, inner: SSAValue) -> None:
    for slot, rows in results.items():
        op.bind(rows, slot)
        op.names.lods.give(rows, inner, outer=[outer])


@translates("beam_search")
def beam_search(op: Translation) -> None:
    from xpir.lowering.legacy.beam_search import beam_step  # few files need it

    ops = Ops(op)
    *outer, sources = map(ops.wrap, op.nested_offsets("scores"))
    if op.attribute("level") < len(outer):
        sources = sources.gather(outer[0], 0)
    last_ids, last_scores = (
        ops.wrap(op.input(slot)).reshape([-1, 1]) for slot in ("pre_ids", "pre_scores")
    )
    scores, given_ids = ops.wrap(op.input("scores")), op.optional_input("ids")
    scores = scores.merge_axes(1, scores.rank)
    if not op.attribute("is_accumulated", True):
        scores = last_scores + scores.log()
    ids = ops.wrap(given_ids) if given_ids else scores.positions(1).expand(scores.sizes())
    width, end = op.attribute("beam_size"), op.attribute("end_id")
    ids, scores, parents, inner = beam_step(
        last_ids, last_scores, ids.merge_axes(1, ids.rank), scores, sources, width, end
    )
    _bind(op, {"selected_ids": ids.ir, "selected_scores": scores.ir}, sources.ir, inner.ir)
    op.bind(parents.ir, "parent_idx")


@translates("beam_search_decode")
def beam_search_decode(op: Translation) -> None:
    from xpir.lowering.legacy.beam_search import backtrace  # few files need it

    if len(offsets := _offset_arrays(op, op.source.inputs["Ids"][0])) != 2:
        raise LodLost
    if (width := op.attribute("beam_size")) < 1:
        raise XpirError("its 'beam_size' must be positive")
    steps = [*map(Ops(op).wrap, (op.input("Ids"), op.input("Scores"), *offsets))]
    ids, scores, outer, inner = backtrace(steps, width, op.attribute("end_id"))
    _bind(op, {"SentenceIds": ids.ir, "SentenceScores": scores.ir}, outer.ir, inner.ir)
