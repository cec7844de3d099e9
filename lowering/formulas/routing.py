"""Ops that route samples: to the experts of a mixture, down a tree of items, or by their rank.

Where a GPU's threads race for an expert's places, the earlier sample comes first here.
"""

from collections.abc import Sequence
from itertools import pairwise

from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.types import DType
from xpir.errors import XpirError
from xpir.formats.proto import DTYPES
from xpir.lowering.formulas.batches import indices_of, order, ranks
from xpir.lowering.formulas.registry import float32_formula, formula
from xpir.passes.decompose.graph import arrivals
from xpir.passes.decompose.loops import State, repeat
from xpir.passes.decompose.ragged import offsets_of


def _counts(x: Expr, size: int) -> Expr:
    """How often each number from 0 up to `size` occurs."""
    x = x.ravel()
    return arrivals(((x >= 0) & (x < size)).where(x, size), size + 1)[:-1].astype("int64")


def _queue_keys(experts: Expr) -> Expr:
    return experts.astype("int64") * experts.size(0) + experts.positions(0)


@formula("number_count", "number_count: numbers -> Out")
def number_count(experts: Expr, *, upper_range: int) -> Expr:
    return experts.like(_counts(experts, upper_range))


@formula("assign_pos", "assign_pos: X cum_count eff_num_len -> Out")
def assign_pos(experts: Expr, *_: Expr) -> Expr:
    """The samples by expert. An expert's places fill up from the last."""
    samples = indices_of(experts >= 0).flip(axis=[0])
    return samples.gather(order(_queue_keys(experts.ravel().gather(samples, 0))), 0)


@formula("limit_by_capacity", "limit_by_capacity: expert_count capacity -> Out")
def limit_by_capacity(counts: Expr, capacity: Expr, *, n_worker: int) -> Expr:
    """Each worker in turn takes what it needs of an expert's capacity."""
    needs = counts.reshape([n_worker, -1])
    left = (capacity.ravel() - (needs.cumsum(0) - needs)).maximum(0)
    return needs.minimum(left).reshape_to(counts.sizes())


@formula("prune_gate_by_capacity", "prune_gate_by_capacity: GateIdx ExpertCount -> NewGateIdx")
def prune_gate_by_capacity(experts: Expr, capacity: Expr) -> Expr:
    """A sample that finds its expert full goes to -1."""
    flat, capacity = experts.ravel(), capacity.ravel().astype("int64")
    starts = offsets_of(arrivals(flat, capacity.size(0)).astype("int64"))
    ahead = ranks(_queue_keys(flat)) - starts.gather(flat, 0)
    return (ahead < capacity.gather(flat, 0)).where(flat, -1).reshape_to(experts.sizes())


@formula("", "random_routing: Prob TopK_Value TopK_Idx -> Out")
def random_routing(draws: Expr, scores: Expr, experts: Expr) -> Expr:
    """Drops the second expert where twice its score is less than the draw."""
    return (experts.positions(1).equal(1) & (scores * 2 < draws[:, None])).where(-1, experts)


@formula("tdm_child", "tdm_child: X TreeInfo -> Child LeafMask")
def tdm_child(
    nodes: Expr, tree: Expr, *, child_nums: int, dtype: DType = "int32"
) -> tuple[Expr, Expr]:
    """Each node's children, and which are items. A row is (item, layer, parent, children...)."""
    children = tree[:, 3 : 3 + child_nums].take(nodes, 0)
    is_parent = nodes.not_equal(0)[..., None] & children[..., :1].not_equal(0)
    is_item = is_parent & tree[:, 0].take(children, 0).not_equal(0)
    return is_parent.where(children, 0).astype(dtype), is_item.astype(dtype)


def _distinct(first: Expr, draws: Expr, size: int) -> Expr:
    """`first`, then a number below `size` for each draw, so that no row repeats one.

    A draw picks among the numbers that are left, and is then moved past each earlier pick.
    """
    count = draws.size(1)
    left = (draws * (size - 1 - draws.positions(1, draws.dtype))).astype("int64")

    def pass_one(step: Size, picks: Expr) -> State:
        earlier = count - 1 - step
        moves = (picks.positions(1) > earlier) & (picks >= picks[:, earlier, None])
        return [picks + moves.astype("int64")]

    return repeat(count, pass_one, first.ops.concat([first, left], 1))[0]


@formula(
    "tdm_sampler",
    "tdm_sampler: X Travel Layer -> Out Labels Mask",
    layer_offset="layer_offset_lod",
)
def tdm_sampler(
    items: Expr,
    paths: Expr,
    nodes: Expr,
    *,
    neg_samples_num_list: Sequence[int],
    layer_offset: Sequence[int],
    output_positive: bool = True,
    seed: int = 0,
    dtype: DType | int = "int32",
) -> tuple[Expr, ...]:
    """On each layer of a tree, the node above an item and some others. A path ends in zeros."""
    ops, paths, nodes = items.ops, paths.gather(items.ravel(), 0), nodes.ravel()
    places = ops.filled([nodes.max([]).astype("int64") + 1], 0, "int64")
    places = places.scatter(nodes, nodes.positions(0))
    total = sum(neg_samples_num_list)
    draws = ops.uniform([paths.size(0), total], 0.0, 1.0, dtype="float64", seed=seed)
    samples, labels, masks = list[Expr](), list[int](), list[Expr]()
    layers = zip(neg_samples_num_list, pairwise(layer_offset), strict=False)
    for level, (count, (start, end)) in enumerate(layers):
        if count >= end - start:
            raise XpirError(f"layer {level} has {end - start} nodes, too few for {count} others")
        own, used = paths[:, level : level + 1], sum(neg_samples_num_list[:level])
        first = (places.take(own, 0) - start).maximum(0)
        picks = _distinct(first, draws[:, used : used + count], end - start)
        samples.append(drawn := nodes.take(picks[:, int(not output_positive) :] + start, 0))
        labels += [*([1] if output_positive else []), *[0] * count]
        masks.append(own.not_equal(0).astype(drawn.dtype).expand(drawn.sizes()))
    mask = ops.concat(masks, 1)
    results = ops.concat(samples, 1) * mask, ops.literal(labels, mask.dtype) * mask, mask
    return tuple(x.astype(DTYPES[dtype] if isinstance(dtype, int) else dtype) for x in results)


@float32_formula(
    "rank_attention",
    "rank_attention: X RankOffset RankParam -> InputHelp Out InsRank",
    max_rank="MaxRank",
)
def rank_attention(x: Expr, table: Expr, weights: Expr, *, max_rank: int = 3) -> tuple[Expr, ...]:
    """The rows that were shown with each one, each times the matrix for the two ranks.

    A row of `table` holds its own rank, then the rank and the row of each of those. Ranks count
    from 1. As in Paddle, only the weights get a gradient.
    """
    own, others, rows = table[:, :1], table[:, 1::2], table[:, 2::2]
    is_shown = (own > 0) & (others > 0)
    neighbors = is_shown[..., None].where(x.share_data().take(is_shown.where(rows, 0), 0), 0)
    matrices = weights.unflatten(0, [max_rank * max_rank, x.size(1)])
    matrices = matrices.take(is_shown.where((own - 1) * max_rank + others - 1, 0), 0)
    neighbors = neighbors.merge_axes(1, 3)
    return neighbors, (neighbors[:, None] @ matrices.merge_axes(1, 3))[:, 0], x.like(own)
