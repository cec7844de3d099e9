"""Losses."""

from xpir.dialects.core.expression import Expr
from xpir.lowering.formulas.registry import float32_formula, formula, refuse_unless
from xpir.passes.decompose.common import log1p_exp


def _is_label(scores: Expr, label: Expr) -> Expr:
    return scores.positions(-1).equal(label.astype("int64").reshape([-1, 1]))


@float32_formula("hinge_loss", "hinge_loss: Logits Labels -> Loss")
def hinge_loss(logits: Expr, labels: Expr) -> Expr:
    return (1 - logits * (labels * 2 - 1)).relu()


@float32_formula("", "modified_huber_loss: X Y -> IntermediateVal Out")
def modified_huber_loss(x: Expr, labels: Expr) -> tuple[Expr, Expr]:
    margin = x * (labels * 2 - 1)
    return margin, (margin < -1).where(margin * -4, (1 - margin).relu() ** 2)


@float32_formula("", "rank_loss: Label Left Right -> Out")
def rank_loss(label: Expr, left: Expr, right: Expr) -> Expr:
    return log1p_exp(left - right) - label * (left - right)


@float32_formula("", "bpr_loss: X Label -> Y")
def bpr_loss(x: Expr, label: Expr) -> Expr:
    rows = x.merge_axes(0, x.rank - 1)
    is_label = _is_label(rows, label)
    losses = log1p_exp(rows - is_label.where(rows, 0).sum([1], keepdim=True))
    mean = is_label.where(0, losses).sum([1]) / x.like(x.size(-1) - 1)
    return mean.reshape_to([*x.sizes()[:-1], 1])


@float32_formula("", "teacher_student_sigmoid_loss: X Label -> Y")
def teacher_student_sigmoid_loss(
    x: Expr, label: Expr, *, soft_max_up_bound: float = 15.0, soft_max_lower_bound: float = -15.0
) -> Expr:
    """A label is -2 or -1 for a click alone, and else the click plus the teacher's score."""
    x = ((x > soft_max_lower_bound) & (x < soft_max_up_bound)).where(x, x.share_data())
    alone = log1p_exp(x) - (label < -1).where(0, x)
    return (label < 0).where(alone, log1p_exp(x) * 2 - x * label)


@float32_formula("identity_loss", "identity_loss: X -> Out")
def identity_loss(x: Expr, *, reduction: int = 1) -> Expr:
    return x.sum([]) if reduction == 0 else x.mean([]) if reduction == 1 else x.assign()


@formula("margin_cross_entropy", "margin_cross_entropy: Logits Label -> Softmax Loss")
def margin_cross_entropy(
    cosines: Expr,
    label: Expr,
    *,
    nranks: int = 1,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
) -> tuple[Expr, Expr]:
    refuse_unless(nranks == 1, "its classes are spread over several ranks; export it on one")
    is_label = _is_label(cosines, label)
    target = is_label.where(cosines, 0).sum([1], keepdim=True)
    if (margin1, margin2) != (1, 0):
        target = (target.acos() * margin1 + margin2).cos()
    logs = (is_label.where(target - margin3, cosines) * scale).log_softmax(axis=1)
    return logs.exp(), -is_label.where(logs, 0).sum([1], keepdim=True)


@float32_formula(
    "hsigmoid_loss",
    "hierarchical_sigmoid: X Label W Bias PathTable PathCode -> Out PreOut W_Out",
)
def hsigmoid_loss(
    x: Expr,
    label: Expr,
    w: Expr,
    bias: Expr | None,
    nodes: Expr | None,
    turns: Expr | None,
    *,
    num_classes: int = 2,
) -> tuple[Expr, ...]:
    """As in Paddle, each place past the end of a short path adds log 2 to the loss."""
    if nodes is None or turns is None:
        leaf = label.reshape([-1, 1]) + num_classes
        ancestors = leaf // x.ops.literal(
            [2**level for level in range((num_classes - 1).bit_length())], "int64"
        )
        nodes, turns = ancestors // 2 - 1, ancestors % 2
    assert nodes and turns
    on_path = (nodes < 0).astype("int64").cumsum(1).equal(0)
    rows = nodes.maximum(0)
    logits = (w.take(rows, 0) * x[:, None]).sum([2])
    if bias is not None:
        logits = logits + bias.ravel().take(rows, 0)
    logits = on_path.where(logits.clip(-40.0, 40.0), 0)
    softened = log1p_exp(logits)
    return (softened - turns.not_equal(0).where(logits, 0)).sum([1], keepdim=True), softened, w
