"""Updates of weights and statistics, most of which only Paddle's old static graph API writes."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand
from xpir.dialects.core.types import widened
from xpir.lowering.formulas.registry import float32_formula, formula

_NO_SHOWS = 1e-7


@float32_formula(
    "decayed_adagrad", "decayed_adagrad: Param Grad Moment LearningRate -> ParamOut MomentOut"
)
def decayed_adagrad(
    param: Expr, grad: Expr, moment: Expr, rate: Expr, *, decay: float = 0.95, epsilon: float = 1e-6
) -> tuple[Expr, Expr]:
    moment = moment * decay + grad * grad * (1 - decay)
    return param - rate.reshape_to([]) * grad / (moment.sqrt() + epsilon), moment


@float32_formula(
    "ftrl",
    "ftrl: Param SquaredAccumulator LinearAccumulator Grad LearningRate"
    " -> ParamOut SquaredAccumOut LinearAccumOut",
)
def ftrl(
    param: Expr,
    squares: Expr,
    linear: Expr,
    grad: Expr,
    rate: Expr,
    *,
    l1: float = 0.0,
    l2: float = 0.0,
    lr_power: float = -0.5,
) -> tuple[Expr, ...]:
    l1, l2, rate = l1 + 1e-10, l2 + 1e-10, rate.reshape_to([])
    new_squares = squares + grad * grad
    inertia = new_squares**-lr_power / rate
    linear = linear + grad - (inertia - squares**-lr_power / rate) * param
    solved = (linear.sign() * l1 - linear) / (inertia + 2 * l2)
    return (linear.abs() > l1).where(solved, 0), new_squares, linear


@float32_formula("", "proximal_gd: Param Grad LearningRate -> ParamOut")
def proximal_gd(param: Expr, grad: Expr, rate: Expr, *, l1: float = 0.0, l2: float = 0.0) -> Expr:
    rate = rate.reshape_to([])
    return shrunk(param - rate * grad, rate, l1, l2)


def shrunk(param: Expr, rate: Expr, l1: float, l2: float) -> Expr:
    """The proximal step for the two penalties."""
    return param.sign() * (param.abs() - rate * max(l1, 0.0)).relu() / (rate * l2 + 1)


@float32_formula("dpsgd", "dpsgd: Param Grad LearningRate -> ParamOut")
def dpsgd(
    param: Expr,
    grad: Expr,
    rate: Expr,
    *,
    clip: float = 10.0,
    batch_size: float = 16.0,
    sigma: float = 1.0,
    seed: int = 0,
) -> Expr:
    """As in Paddle, one draw is the noise of every element."""
    clipped = grad / ((grad * grad).sum([]).sqrt() / clip).maximum(1)
    noise = grad.ops.gaussian([], std=sigma, seed=seed, dtype=grad.dtype)
    return param - rate.reshape_to([]) * (clipped + noise / batch_size)


@formula(
    "fused_adam",
    "fused_adam: Params[] Grads[] LearningRate Moments1[] Moments2[] Moments2Max[] Beta1Pows[]"
    " Beta2Pows[] MasterParams[] SkipUpdate -> ParamsOut[] Moments1Out[] Moments2Out[]"
    " Moments2MaxOut[] Beta1PowsOut[] Beta2PowsOut[] MasterParamsOut[]",
    widens=False,
)
def fused_adam(
    params: list[Expr],
    grads: list[Expr],
    rate: Expr,
    *rest: Any,
    beta1: Operand = 0.9,
    beta2: Operand = 0.999,
    epsilon: Operand = 1e-8,
    weight_decay: float = 0.0,
    use_adamw: bool = False,
    multi_precision: bool = False,
    use_global_beta_pow: bool = False,
    amsgrad: bool = False,
) -> tuple[list[Expr] | None, ...]:
    """An `adamw_` for each parameter."""
    *state, skip_update = rest
    fields = {"coeff": weight_decay, "with_decay": use_adamw, "amsgrad": amsgrad}
    fields |= {"multi_precision": multi_precision, "use_global_beta_pow": use_global_beta_pow}
    rows: list[list[Any]] = []
    for index, (param, grad) in enumerate(zip(params, grads, strict=True)):
        own = [vector[index] if vector else None for vector in state]
        operands = param, grad, rate, *own, skip_update, beta1, beta2, epsilon
        rows.append(rate.ops.op(pd_op.AdamwOp, *operands, **fields))
    columns = zip((params, *state), zip(*rows, strict=True), strict=True)
    return tuple(list(column) if given else None for given, column in columns)


@formula(
    "fused_linear_param_grad_add",
    "fused_linear_param_grad_add: x dout dweight dbias -> dweight_out dbias_out",
    widens=False,
)
def linear_gradient_sums(
    x: Expr,
    g: Expr,
    weight_sum: Expr | None,
    bias_sum: Expr | None,
    *,
    multi_precision: bool = True,
    has_bias: bool = True,
) -> tuple[Expr, Expr | None]:
    """The gradients of a linear layer's weight and bias, added to those of earlier batches."""
    dtype = widened(g.dtype) if multi_precision else g.dtype
    x, g = (each.astype(widened(g.dtype)).merge_axes(0, each.rank - 1) for each in (x, g))

    def total(new: Expr, old: Expr | None) -> Expr:
        return (new + new.like(old) if old else new).astype(dtype)

    weight_sum = total(x.matmul(g, transpose_x=True), weight_sum)
    return weight_sum, total(g.sum([0]), bias_sum) if has_bias else None


@formula("embedding_grad_add_to", widens=False)
def embedding_gradient_sum(ids: Expr, total: Expr, g: Expr) -> Expr:
    return total.scatter_nd_add(ids.reshape([-1, 1]), total.like(g.merge_axes(0, g.rank - 1)))


@float32_formula("", "pow2_decay_with_linear_warmup: LearningRate Step -> LearningRateOut StepOut")
def pow2_decay_with_linear_warmup(
    rate: Expr, step: Expr, *, warmup_steps: int, total_steps: int, base_lr: float, end_lr: float
) -> tuple[Expr, Expr]:
    step = step + 1
    now = rate.like(step)
    left = (1 - (now - warmup_steps) / max(total_steps - warmup_steps, 1)).relu()
    decayed = left * left * (base_lr - end_lr) + end_lr
    return (step <= warmup_steps).where(now * base_lr / max(warmup_steps, 1), decayed), step


@formula("", "merge_selected_rows: X -> Out")
def merge_selected_rows(gradient: Expr) -> Expr:
    """xpir holds a sparse gradient as a dense one, in which each row is summed already."""
    return gradient.assign()


@formula("", "get_tensor_from_selected_rows: X -> Out")
def rows_of_sparse_gradient(gradient: Expr) -> Expr:
    """Clipping takes their norm. Paddle would also list a row whose gradient is all zeros."""
    is_used = gradient.merge_axes(1, gradient.rank).not_equal(0).any(axis=[1])
    return gradient.gather(is_used.nonzero().ravel(), 0)


def _is_shown(x: Expr, slot_dim: int) -> Expr:
    """The first number of each slot counts its shows, and a slot without any is left out."""
    return x.gather(x.positions(1) // slot_dim * slot_dim, 1).abs() >= _NO_SHOWS


@float32_formula(
    "", "data_norm: X BatchSize BatchSum BatchSquareSum scale_w bias -> Y Means Scales"
)
def data_norm(
    x: Expr,
    count: Expr,
    total: Expr,
    squares: Expr,
    weight: Expr | None,
    bias: Expr | None,
    *,
    slot_dim: int = -1,
    enable_scale_and_shift: bool = False,
) -> tuple[Expr, ...]:
    """Normalises by a count, a sum and a sum of squared deviations, which training has gathered."""
    means, scales = total / count, (count / squares).sqrt()
    y = (x - means) * scales
    if enable_scale_and_shift and weight and bias:
        y = y * weight + bias
    return _is_shown(x, slot_dim).where(y, 0) if slot_dim > 0 else y, means, scales


@float32_formula(
    "",
    "data_norm_grad: X Means Scales scale_w Y@GRAD"
    " -> X@GRAD scale_w@GRAD bias@GRAD BatchSize@GRAD BatchSum@GRAD BatchSquareSum@GRAD",
)
def data_norm_grad(
    x: Expr,
    means: Expr,
    scales: Expr,
    weight: Expr | None,
    g: Expr,
    *,
    epsilon: float = 1e-4,
    slot_dim: int = -1,
    enable_scale_and_shift: bool = False,
) -> tuple[Expr, ...]:
    """In place of their gradients, the statistics get those of this batch."""
    shown = _is_shown(x, slot_dim).astype(x.dtype) if slot_dim > 0 else x.full_like(1)
    centred, count = (x - means) * shown, shown.sum([0])
    total, squares = (x * shown).sum([0]), (centred * centred).sum([0])
    if slot_dim > 0:
        divisor = count.maximum(1)
        statistics = count.minimum(1), total / divisor, squares / divisor + count * epsilon
    else:
        statistics = count, total, squares + count * epsilon
    x_grad = g * scales * weight * shown if enable_scale_and_shift and weight else g * scales
    return x_grad, (g * centred * scales).sum([0]), (g * shown).sum([0]), *statistics


@float32_formula("cvm_grad", "cvm_grad: X CVM Y@GRAD -> X@GRAD")
def cvm_grad(_: Expr, counts: Expr, g: Expr, *, use_cvm: bool = True) -> Expr:
    """The shows and the clicks take the place of the first two gradients."""
    return g.ops.concat([counts, g[:, 2:] if use_cvm else g], 1)
