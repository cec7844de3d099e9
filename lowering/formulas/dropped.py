"""Ops of Paddle 1 that Paddle 2.6 no longer has, such as the losses of its detectors."""

from xpir.dialects.core.expression import Expr
from xpir.lowering.formulas.registry import float32_formula, formula
from xpir.lowering.formulas.training import shrunk
from xpir.passes.decompose.common import log1p_exp
from xpir.passes.decompose.graph import arrivals


def _row_sums(x: Expr) -> Expr:
    return x.merge_axes(1, x.rank).sum([1], keepdim=True)


@float32_formula("", "smooth_l1_loss: X Y InsideWeight? OutsideWeight? -> Diff Out")
def smooth_l1_loss(
    x: Expr, y: Expr, inside: Expr | None, outside: Expr | None, *, sigma: float = 1.0
) -> tuple[Expr, Expr]:
    """The weights count only if both are given."""
    errors, bend = (x - y) * inside if inside and outside else x - y, sigma**-2
    losses = (errors.abs() < bend).where(errors * errors * (0.5 / bend), errors.abs() - bend / 2)
    return errors, _row_sums(losses * outside if inside and outside else losses)


@float32_formula("", "sigmoid_focal_loss: X Label FgNum -> Out")
def sigmoid_focal_loss(
    logits: Expr, labels: Expr, positives: Expr, *, gamma: float = 2.0, alpha: float = 0.25
) -> Expr:
    """Classes count from 1. The label 0 is the background, and -1 is ignored."""
    is_own = labels.equal(logits.positions(1, labels.dtype) + 1)
    against = is_own.where(-logits, logits)
    losses = (log1p_exp(-against) * -gamma).exp() * log1p_exp(against)
    losses = is_own.where(losses * alpha, labels.equal(-1).where(0, losses * (1 - alpha)))
    return losses / logits.like(positives.ravel()[0].maximum(1))


@float32_formula("", "margin_rank_loss: X1 X2 Label -> Activated Out")
def margin_rank_loss(x: Expr, y: Expr, labels: Expr, *, margin: float = 0.0) -> tuple[Expr, Expr]:
    losses = (labels * (y - x) + margin).relu()
    return x.like(losses > 0), losses


@float32_formula("", "squared_l2_distance: X Y -> sub_result Out")
def squared_l2_distance(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    differences = x.merge_axes(1, x.rank) - y.merge_axes(1, y.rank)
    return differences, _row_sums(differences * differences)


@float32_formula(
    "", "center_loss: X Label Centers CenterUpdateRate -> CentersOut SampleCenterDiff Loss"
)
def center_loss(
    x: Expr, labels: Expr, centres: Expr, rate: Expr, *, need_update: bool
) -> tuple[Expr, ...]:
    """The op itself moves each class's centre towards its samples."""
    labels, centres = labels.ravel(), centres.share_data()
    differences = x.merge_axes(1, x.rank) - centres.gather(labels, 0)
    if need_update:
        pulls = centres.full_like(0).scatter_nd_add(labels[:, None], differences.share_data())
        counts = x.like(arrivals(labels, centres.size(0)) + 1)
        centres = centres + pulls * rate.ravel()[0] / counts[:, None]
    return centres, differences, _row_sums(differences * differences) * 0.5


@float32_formula(
    "",
    "mean_iou: Predictions Labels InWrongs[] InCorrects[] InMeanIou[]"
    " -> OutMeanIou OutWrong OutCorrect",
)
def mean_iou(
    guesses: Expr,
    labels: Expr,
    old_wrong: list[Expr],
    old_right: list[Expr],
    old_means: list[Expr],
    *,
    num_classes: int,
) -> tuple[Expr, ...]:
    """The mean, over the classes that occur, of the intersection over the union."""
    guesses, labels = guesses.ravel(), labels.ravel()
    hits = arrivals(labels.masked_select(labels.equal(guesses)), num_classes)
    misses = arrivals(guesses, num_classes) + arrivals(labels, num_classes) - hits * 2
    wrong, right = sum(old_wrong, misses), sum(old_right, hits)
    unions = (wrong + right).astype("float32")
    shares = unions.like(right) / unions.maximum(1)
    mean = shares.sum([0], keepdim=True) / unions.minimum(1).sum([0])
    return sum(old_means, mean), wrong, right


@float32_formula("", "conv_shift: X Y -> Out")
def conv_shift(x: Expr, y: Expr) -> Expr:
    """The circular correlation of each row of `x` with its row of `y`."""
    places = x.positions(1)[:, None] + y.positions(1) - (y.size(1) - 1) // 2
    return (x.take(places % x.size(1), 1) * y[:, None]).sum([2])


@formula("", "space_to_depth: X -> Out", widens=False)
def space_to_depth(x: Expr, *, blocksize: int = 2) -> Expr:
    """Darknet's `reorg`: it spreads the channels out in space, and only then reshapes."""
    batch, channels, height, width = x.sizes()
    area = blocksize * blocksize
    spread = x.unflatten(1, [blocksize, blocksize, channels // area]).permute(0, 3, 4, 1, 5, 2)
    return spread.reshape_to([batch, channels * area, height // blocksize, width // blocksize])


@formula("", "diag: Diagonal -> Out", widens=False)
def diag(x: Expr) -> Expr:
    return x.diag()


@float32_formula("", "proximal_adagrad: Param Moment Grad LearningRate -> ParamOut MomentOut")
def proximal_adagrad(
    param: Expr, moment: Expr, grad: Expr, rate: Expr, *, l1: float = 0.0, l2: float = 0.0
) -> tuple[Expr, Expr]:
    moment, rate = moment + grad * grad, rate.reshape_to([])
    return shrunk(param - rate * grad / moment.sqrt(), rate, l1, l2), moment
