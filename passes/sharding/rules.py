"""The SPMD rules. `notation` says how to read them."""

import math
from collections.abc import Collection
from itertools import product
from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.fields import Form
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.shapes import axes_of, axis_of, channels_last
from xpir.dialects.core.types import FLOATS, Shape, is_static, tensor_of
from xpir.passes.sharding.notation import Dims, Divisible, Name, NoRule, Notation, View, spmd_rule


def _all_but(rank: int, whole: Collection[int] = ()) -> Dims:
    """Each dimension named by its position."""
    return tuple(None if dim in whole else dim for dim in range(rank))


def _broadcast(shape: Shape) -> Dims:
    """Each dimension named by its position from the end, unless it may be stretched."""
    return tuple(None if size == 1 else dim for dim, size in enumerate(shape, -len(shape)))


def _image(rank: int, data_format: str, batch: Name, channels: Name) -> Dims:
    spatial = (None,) * (rank - 2)
    return (
        (batch, *spatial, channels) if channels_last(data_format) else (batch, channels, *spatial)
    )


def _tensor_fields(op: Any) -> list[str]:
    operands = [field for field in op.signature.operands if not field.stands_for_attribute]
    return [field.name for field in (*operands, *op.signature.results)]


@spmd_rule(
    pd_op.UnaryOp, pd_op.CastOp, pd_op.AssignOp, pd_op.FullLikeOp, pd_op.DropoutOp, pd_op.AddNOp
)
def pointwise(op: Any, view: View) -> Notation:
    dims = _all_but(view.rank("out"))
    linear = isinstance(op, pd_op.CastOp | pd_op.AssignOp | pd_op.AddNOp)
    linear |= isinstance(op, pd_op.ScaleOp) and op.bias == 0
    return Notation(
        {name: dims for name in _tensor_fields(op) if name != "seed_tensor"}, linear=linear
    )


@spmd_rule(pd_op.BinaryOp, pd_op.WhereOp)
def broadcasting(op: Any, view: View) -> Notation:
    dims = {name: _broadcast(view.shape(name)) for name in _tensor_fields(op)}
    return Notation(dims, linear=isinstance(op, pd_op.AddOp | pd_op.SubtractOp))


@spmd_rule(pd_op.ShapeOp)
def shape(op: Any, view: View) -> Notation:
    return Notation({"input": _all_but(view.rank("input"))}, whole=["out"])


@spmd_rule(pd_op.MatmulOp, pd_op.BmmOp)
def matmul(op: Any, view: View) -> Notation:
    def matrix(name: str, dims: Dims) -> Dims:
        shape, flipped = view.shape(name), getattr(op, f"transpose_{name}", False)
        return (
            (*_broadcast(shape[:-2]), *(dims[::-1] if flipped else dims)) if shape[1:] else ("k",)
        )

    x, y = matrix("x", ("m", "k")), matrix("y", ("k", "n"))
    kept = [name for name in "mn" if name in (*x, *y)]
    batch = view.shape("out")[: view.rank("out") - len(kept)]
    return Notation({"x": x, "y": y, "out": (*_broadcast(batch), *kept)})


def reduced_dims(op: Any, view: View) -> set[int]:
    rank = view.rank("x")
    everything = isinstance(op, pd_op.MeanAllOp) or getattr(op, "reduce_all", False)
    return set((not everything and axes_of(view.constants("axis"), rank)) or range(rank))


@spmd_rule(pd_op.SumOp, pd_op.MeanOp, pd_op.MeanAllOp, pd_op.MaxOp, pd_op.MinOp, pd_op.ProdOp)
def reduction(op: Any, view: View) -> Notation:
    rank, reduced = view.rank("x"), reduced_dims(op, view)
    averages = isinstance(op, pd_op.MeanOp | pd_op.MeanAllOp)
    adds = isinstance(op, pd_op.SumOp) or (
        averages and tensor_of(view.values("x")[0]).dtype in FLOATS
    )
    kept = _all_but(rank, reduced)
    out = kept if view.rank("out") == rank else tuple(dim for dim in kept if dim is not None)
    return Notation({"x": _all_but(rank) if adds else kept, "out": out}, linear=adds)


def copied_dims(view: View) -> set[int]:
    """The dimensions of a reshaping op that keep their place and their size, dynamic or not."""
    op = view.forward
    if isinstance(op, pd_op.FlattenOp):
        return set(range(axis_of(getattr(view.op, "start_axis", 0), view.rank("x"))))
    if isinstance(view.op, pd_op.ReshapeOp):
        return {dim for dim, size in enumerate(constant_value(view.op.shape) or ()) if size == 0}
    return set()


def _same_count(a: Shape, b: Shape, copied: Collection[int] = ()) -> bool:
    counts = (
        math.prod(n for dim, n in enumerate(s) if is_static(n) or dim not in copied) for s in (a, b)
    )
    dynamic = ([dim for dim, n in enumerate(s) if not is_static(n)] for s in (a, b))
    return (
        is_static(count := next(counts))
        and count == next(counts)
        and next(dynamic) == next(dynamic)
    )


@spmd_rule(pd_op.ReshapingOp)
def reshape(op: Any, view: View) -> Notation:
    """A dimension stays sharded where as many elements precede it, and its shards end alike."""
    before, after, copied = view.shape("x"), view.shape("out"), copied_dims(view)
    x: list[Name] = [None] * len(before)
    out: list[Name] = [None] * len(after)
    for (dim, size), (new_dim, new_size) in product(enumerate(before), enumerate(after)):
        if {size, new_size} & {0, 1} or not _same_count(before[:dim], after[:new_dim], copied):
            continue
        if is_static(size, new_size):
            x[dim] = out[new_dim] = (
                dim if size == new_size else Divisible(dim, math.gcd(size, new_size))
            )
        elif dim == new_dim in copied or _same_count(before[dim + 1 :], after[new_dim + 1 :]):
            x[dim] = out[new_dim] = dim
    if sum(
        not is_static(n) and out[dim] is None and dim not in copied for dim, n in enumerate(after)
    ):
        raise NoRule  # a rank could not work out the shape of its shard
    return Notation({"x": tuple(x), "out": tuple(out)}, linear=True)


@spmd_rule(pd_op.TransposeOp)
def transpose(op: Any, view: View) -> Notation:
    rank = len(op.perm)
    return Notation({"x": _all_but(rank), "out": axes_of(op.perm, rank)}, linear=True)


@spmd_rule(pd_op.ConcatOp, pd_op.SplitOp, pd_op.SplitWithNumOp)
def along_axis_operand(op: Any, view: View) -> Notation:
    rank = view.rank("x")
    dims = _all_but(rank, axes_of(view.constants("axis"), rank))
    return Notation({"x": dims, "out": dims})


@spmd_rule(pd_op.SoftmaxOp, pd_op.LogSoftmaxOp, pd_op.CrossEntropyWithSoftmaxOp)
def along_axis_attribute(op: Any, view: View) -> Notation:
    rank = view.rank(op.signature.results[0].name)
    dims = _all_but(rank, [axis_of(op.axis, rank)])
    if isinstance(op, pd_op.CrossEntropyWithSoftmaxOp) and view.rank("label") != rank:
        raise NoRule
    return Notation(dict.fromkeys(_tensor_fields(op), dims))


@spmd_rule(pd_op.StackOp)
def stack(op: Any, view: View) -> Notation:
    dims = _all_but(view.rank("x"))
    axis = axis_of(op.axis, len(dims) + 1)
    return Notation({"x": dims, "out": (*dims[:axis], None, *dims[axis:])})


@spmd_rule(pd_op.SliceOp)
def take_slice(op: Any, view: View) -> Notation:
    rank = view.rank("input")
    dims, dropped = _all_but(rank, axes_of(op.axes, rank)), axes_of(op.decrease_axis, rank)
    out = tuple(name for dim, name in enumerate(dims) if dim not in dropped)
    return Notation({"input": dims, "out": out}, linear=True)


@spmd_rule(pd_op.EmbeddingOp)
def embedding(op: Any, view: View) -> Notation:
    ids, rows = _all_but(view.rank("x")), view.shape("weight")[0]
    each_rank_has_rows = is_static(rows) and rows >= math.prod(view.mesh.values())
    weight = ("rows" if each_rank_has_rows else None, "width")
    return Notation({"x": ids, "weight": weight, "out": (*ids, "width")})


@spmd_rule(pd_op.ConvOp, pd_op.ConvTransposeOp)
def convolution(op: Any, view: View) -> Notation:
    rank, image = view.rank("filter"), op.signature.operands[0].name
    inner, outer = ("in", "out") if op.groups == 1 else (None, None)
    filter = (outer, inner) if isinstance(op, pd_op.ConvOp) else (inner, outer)
    dims = {
        image: _image(rank, op.data_format, "n", inner),
        "out": _image(rank, op.data_format, "n", outer),
    }
    return Notation(dims | {"filter": filter})


@spmd_rule(pd_op.Pool2dOp, pd_op.Pool3dOp, pd_op.InterpolateOp)
def per_plane(op: Any, view: View) -> Notation:
    dims = _image(view.rank("x"), op.data_format, "n", "c")
    return Notation({"x": dims, op.signature.results[0].name: dims})


@spmd_rule(pd_op.BatchNormOp)
def batch_norm(op: Any, view: View) -> Notation:
    """In training the ranks share their statistics, and with them the parameters' gradients."""
    image = _image(view.rank("x"), op.data_format, "n", "c")
    vectors = [name for name in _tensor_fields(op) if name not in ("x", "out")]
    if any(
        tensor_of(slot.value).rank != 1
        for slot in view.operands
        if view.forward_field(slot) in vectors
    ):
        raise NoRule
    dims = {"x": image, "out": image} | {
        name: ("c",) for name in vectors if name != "reserve_space"
    }
    return Notation(dims, whole=vectors if op.uses_batch_statistics or not view.is_gradient else ())


@spmd_rule(pd_op.LayerNormOp)
def layer_norm(op: Any, view: View) -> Notation:
    outer = _all_but(axis_of(op.begin_norm_axis, view.rank("x")))
    return Notation(dict.fromkeys(("x", "out", "mean", "variance"), outer))


@spmd_rule(pd_op.GroupNormOp)
def group_norm(op: Any, view: View) -> Notation:
    return Notation(dict.fromkeys(("x", "y", "mean", "variance"), ("n",)))


_SETTINGS = ("learning_rate", "beta1_pow", "beta2_pow", "skip_update", "scale", "found_infinite")
_COUNTERS = ("prev_loss_scaling", "loss_scaling", "in_good", "in_bad", "out_good", "out_bad")


@spmd_rule(
    *(
        pd_op.SgdOp,
        pd_op.MomentumOp,
        pd_op.AdadeltaOp,
        pd_op.AdamOp,
        pd_op.AdamwOp,
        pd_op.MergedAdamOp,
    ),
    *(pd_op.CheckFiniteAndUnscaleOp, pd_op.UpdateLossScalingOp),
)
def update(op: Any, view: View) -> Notation:
    """Gradients, moments and master weights lie as their parameter does."""
    lead = op.signature.operands[0]
    ranks = [tensor_of(value).rank for value in view.values(lead.name)]
    each: list[Dims] = [
        tuple((index, dim) for dim in range(rank)) for index, rank in enumerate(ranks)
    ]
    whole = [name for name in _tensor_fields(op) if name.startswith(_SETTINGS + _COUNTERS)]
    dims = {name: each for name in _tensor_fields(op) if name not in whole}
    return Notation(dims, whole=whole, separate=lead.form is Form.VECTOR)
