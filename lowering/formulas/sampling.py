"""Ops that draw classes, or the neighbors of a graph's nodes. Their draws are not Paddle's."""

import math
from collections.abc import Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.errors import XpirError
from xpir.lowering.formulas.batches import count, order, order_within
from xpir.lowering.formulas.registry import float32_formula, formula, refuse_unless
from xpir.passes.decompose.graph import arrivals
from xpir.passes.decompose.ragged import Ragged

_UNIFORM, _LOG_UNIFORM, _CUSTOM = range(3)


@formula(
    "class_center_sample", "class_center_sample: Label -> RemappedLabel SampledLocalClassCenter"
)
def class_center_sample(
    labels: Expr,
    *,
    num_classes: int,
    num_samples: int,
    nranks: int = 1,
    fix_seed: bool = False,
    seed: int = 0,
) -> tuple[Expr, Expr]:
    """The classes that occur, in order, then others up to `num_samples`; and the labels' places."""
    refuse_unless(nranks == 1, "its classes are spread over several ranks; export it on one")
    ops = labels.ops
    occurs = arrivals(labels.ravel(), num_classes) > 0
    draws = ops.uniform([num_classes], 0.0, 1.0, dtype="float64", seed=seed if fix_seed else 0)
    classes = order(occurs.where(ops.iota(num_classes, "float64") - num_classes, draws))
    places = occurs.astype(labels.dtype).cumsum(0) - 1
    return places.take(labels, 0), labels.like(classes[: count(occurs).maximum(num_samples)])


@float32_formula(
    "nce",
    "nce: Input Label Weight Bias SampleWeight CustomDistProbs CustomDistAlias CustomDistAliasProbs"
    " -> Cost SampleLogits SampleLabels",
)
def nce(
    x: Expr,
    labels: Expr,
    weight: Expr,
    bias: Expr | None,
    sample_weight: Expr | None,
    probabilities: Expr | None,
    aliases: Expr | None,
    own_shares: Expr | None,
    *,
    num_total_classes: int,
    num_neg_samples: int = 10,
    sampler: int = _UNIFORM,
    seed: int = 0,
    custom_neg_classes: Sequence[int] = (),
) -> tuple[Expr, ...]:
    """Noise-contrastive estimation: the loss for telling the true classes from drawn ones."""
    ops, total, labels = x.ops, num_total_classes, labels.merge_axes(1, labels.rank)
    draws = ops.uniform([2, x.size(0), num_neg_samples], 0.0, 1.0, dtype="float64", seed=seed)
    noise = (draws[0] * total).astype("int64")
    if sampler == _LOG_UNIFORM:
        noise = ((draws[0] * math.log(total)).exp().astype("int64") - 1) % (total - 1)
    elif sampler == _CUSTOM and probabilities and aliases and own_shares:
        is_alias = own_shares.like(draws[1]) > own_shares.ravel().take(noise, 0)
        noise = is_alias.where(aliases.ravel().astype("int64").take(noise, 0), noise)
    elif sampler != _UNIFORM:
        raise XpirError("'sampler' must be 0, 1, or 2 with the three tables of a distribution")
    if custom_neg_classes:
        noise = ops.literal([custom_neg_classes], "int64").tile([x.size(0), 1])
    classes = ops.concat([labels, noise], 1)
    if sampler == _CUSTOM and probabilities:
        chances = x.like(probabilities.ravel().take(classes, 0))
    elif sampler == _LOG_UNIFORM:
        chances = (1 / x.like(classes + 1)).log1p() / math.log(total)
    else:
        chances = x.like(1 / total)
    logits = (weight.take(classes, 0) * x[:, None]).sum([2])
    scores = (logits + bias.ravel().take(classes, 0) if bias else logits).sigmoid()
    expected = chances * num_neg_samples
    shares = (classes.positions(1) < labels.size(1)).where(scores, expected) / (scores + expected)
    cost = -shares.log().sum([1], keepdim=True)
    return cost * sample_weight.reshape([-1, 1]) if sample_weight else cost, scores, classes


def _edges_into(
    starts: Expr, nodes: Expr, most: int, weights: Expr | None = None
) -> tuple[Expr, Expr]:
    """Up to `most` of each node's edges in a CSC graph, none twice, and how many those are."""
    starts, nodes = starts.ravel().astype("int64"), nodes.ravel()
    first = starts.gather(nodes, 0)
    groups = Ragged.of_lengths(starts.gather(nodes + 1, 0) - first)
    edges = groups.spread(first) + groups.steps
    if most < 0:
        return edges, groups.lengths.astype("int32")
    # Of exponential draws, each is the least as often as its rate is a share of all the rates.
    keys = -(1 - edges.ops.uniform([edges.size(0)], 0.0, 1.0, dtype="float64")).log()
    if weights:
        keys = keys / keys.like(weights.ravel().gather(edges, 0))
    keys = (groups.spread(groups.lengths) > most).where(keys, keys.like(groups.steps))
    chosen = edges.gather(order_within(groups.owners, keys), 0).masked_select(groups.steps < most)
    return chosen, groups.lengths.minimum(most).astype("int32")


def _ids(ids: Expr | None, edges: Expr, return_eids: bool) -> Expr | None:
    if return_eids and ids is None:
        raise XpirError("'return_eids' needs the ids of the edges")
    return ids.ravel().gather(edges, 0) if ids and return_eids else None


@formula(
    "graph_sample_neighbors",
    "graph_sample_neighbors: Row Col_Ptr X Eids Perm_Buffer -> Out Out_Count Out_Eids",
)
def sample_neighbors(
    sources: Expr,
    starts: Expr,
    nodes: Expr,
    ids: Expr | None,
    _: Expr | None,
    *,
    sample_size: int = -1,
    return_eids: bool = False,
) -> tuple[Expr | None, ...]:
    edges, counts = _edges_into(starts, nodes, sample_size)
    return sources.ravel().gather(edges, 0), counts, _ids(ids, edges, return_eids)


@float32_formula(
    "weighted_sample_neighbors",
    "weighted_sample_neighbors: row colptr edge_weight input_nodes eids"
    " -> out_neighbors out_count out_eids",
)
def weighted_sample_neighbors(
    sources: Expr,
    starts: Expr,
    weights: Expr,
    nodes: Expr,
    ids: Expr | None,
    *,
    sample_size: int,
    return_eids: bool,
) -> tuple[Expr | None, ...]:
    edges, counts = _edges_into(starts, nodes, sample_size, weights)
    return sources.ravel().gather(edges, 0), counts, _ids(ids, edges, return_eids)


@formula(
    "graph_khop_sampler",
    "graph_khop_sampler: Row Col_Ptr X Eids -> Out_Src Out_Dst Sample_Index Reindex_X Out_Eids",
)
def graph_khop_sampler(
    sources: Expr,
    starts: Expr,
    seeds: Expr,
    ids: Expr | None,
    *,
    sample_sizes: Sequence[int] = (),
    return_eids: bool = False,
) -> tuple[Expr | None, ...]:
    """Each hop starts from the neighbors that the last one found and did not itself start from."""
    if not sample_sizes:
        raise XpirError("'sample_sizes' must not be empty")
    ops, sources, seeds = seeds.ops, sources.ravel(), seeds.ravel()
    hops: list[tuple[Expr, Expr, Expr]] = []
    for most in sample_sizes:
        if hops:
            known, edges, _ = hops[-1]
            both = ops.concat([known, sources.gather(edges, 0)], 0)
            found, first, *_ = ops.op(pd_op.UniqueOp, both, return_index=True, is_sorted=True)
            nodes = found.masked_select(first >= known.size(0))
        else:
            nodes = seeds.unique_consecutive()
        hops.append((nodes, *_edges_into(starts, nodes, most)))
    nodes, edges, counts = (ops.concat(list(parts), 0) for parts in zip(*hops, strict=True))
    # The seeds get their new numbers as further neighbors of the last node.
    neighbors, size = ops.concat([sources.gather(edges, 0), seeds], 0), edges.size(0)
    counts = ops.concat([counts[:-1], counts[-1:] + counts.like(seeds.size(0))], 0)
    new_sources, targets, old_numbers = ops.op(pd_op.ReindexGraphOp, nodes, neighbors, counts)
    sampled = new_sources[:size, None], targets[:size, None]
    return *sampled, old_numbers, new_sources[size:], _ids(ids, edges, return_eids)
