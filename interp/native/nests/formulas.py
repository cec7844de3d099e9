"""Elementwise ops and rounding on vectors. Each follows its numpy kernel, step for step."""

import math
from collections.abc import Callable, Iterable

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType
from xpir.dialects.pd_op.quantize import TIES_TO_EVEN, largest_level
from xpir.interp import gaussian
from xpir.interp.native.codegen.builder import Target
from xpir.interp.native.codegen.registers import Register

_TO_INTEGER = 1.5 * 2**23
"""Adding this rounds a small number to an integer, and leaves that in the low bits."""
_LN2_HIGH = 0.693359375
_LARGEST = (2 - 2.0**-23) * 2.0**127
_EXPONENT = 0x7F800000


def round_to_float16(x: Register, target: Target) -> Register:
    if target.converts_float16:
        return x.convert("fptrunc", "half").convert("fpext", "float")
    size = abs(x)
    # In a sum with 2**13 times its binade, a value keeps just float16's bits.
    magic = (size.bits() & _EXPONENT).as_float().clip(2.0**-14, 2.0**15) * 2.0**13
    size = size + magic - magic
    return size.where(size > 65504, math.inf).intrinsic("copysign", x)


def round_to_bfloat16(x: Register, any_nan: bool) -> Register:
    """Without `any_nan`, a NaN must have empty low bits, as those made from bfloat16 values do."""
    bits = x.bits()
    result = ((bits + 0x7FFF + (bits >> 16 & 1)) & -0x10000).as_float()
    return result.where(x.is_nan(), math.nan) if any_nan else result


def round_to(dtype: DType, x: Register, target: Target, any_nan: bool = True) -> Register:
    return round_to_float16(x, target) if dtype == "float16" else round_to_bfloat16(x, any_nan)


def maximum(x: Register, y: Register) -> Register:
    return x.at_least(y).where(y.is_nan(), y)


def _polynomial(x: Register, coefficients: Iterable[float]) -> Register:
    """Highest power first. By Estrin's scheme, as Horner's would wait for each step in turn."""
    terms = list(map(x.like, coefficients))[::-1]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [high.multiply_add(x, low) for low, high in pairs] + terms[len(terms) // 2 * 2 :]
        x = x * x
    return terms[0]


def _exp_parts(x: Register) -> tuple[Register, Register]:
    """An integer `n` and a small `m`, such that `exp(x)` is `2**n * (1 + m)`."""
    shifted = x.multiply_add(1 / math.log(2), _TO_INTEGER)
    n = shifted - _TO_INTEGER
    rest = n.multiply_add(_LN2_HIGH - math.log(2), n.multiply_add(-_LN2_HIGH, x))
    series = _polynomial(rest, (1 / math.factorial(k) for k in range(7, 1, -1)))
    return shifted.bits() - x.like(_TO_INTEGER).bits(), series.multiply_add(rest * rest, rest)


def _power_of_two(n: Register) -> Register:
    return (n + 127 << 23).as_float()


def exp(x: Register) -> Register:
    n, m = _exp_parts(x.clip(-104, 89))
    half = n >> 1  # two factors reach the subnormals and infinity
    return (m + 1) * _power_of_two(half) * _power_of_two(n - half)


def _normal_exp(x: Register) -> tuple[Register, Register]:
    """Two factors of `exp(x)`, which is 0 or inf within a binade of the normal numbers' ends."""
    n, m = _exp_parts(x.clip(-88, 89))
    return m + 1, _power_of_two(n)


def _one_plus_exp(x: Register) -> Register:
    fraction, power = _normal_exp(x)
    return fraction.multiply_add(power, 1)


def log(x: Register) -> Register:
    """With `x` as `2**n * m` and `m` near 1, from the series of `atanh((m - 1) / (m + 1))`."""
    is_tiny = x < 2.0**-126
    bits = x.where(is_tiny, x * 2.0**24).bits()
    power = bits - x.like(math.sqrt(0.5)).bits() >> 23
    m, n = (bits - (power << 23)).as_float(), power.convert("sitofp", "float")
    n, ratio = n.where(is_tiny, n - 24), (m - 1) / (m + 1)
    series = _polynomial(ratio * ratio, (2 / k for k in (9, 7, 5, 3, 1))) * ratio
    result = n.multiply_add(_LN2_HIGH, n.multiply_add(math.log(2) - _LN2_HIGH, series))
    result = result.where(x < 2.0**-149, -math.inf).where(x < 0, math.nan)
    return result.where((x > _LARGEST) | x.is_nan(), x)


def tanh(x: Register) -> Register:
    n, m = _exp_parts(abs(x).at_most(10) * 2)
    power = _power_of_two(n)
    expm1 = m.multiply_add(power, power - 1)
    return (expm1 / (expm1 + 2)).intrinsic("copysign", x)


def sigmoid(x: Register) -> Register:
    return 1 / _one_plus_exp(-x)


def _gelu(x: Register, *, approximate: bool) -> Register:
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))
    return x / _one_plus_exp(_log_odds_against(x))


def _log_odds_against(x: Register) -> Register:
    """That a normal variable lies below `x`."""
    coefficients = (-each for each in gaussian._COEFFICIENTS)
    return _polynomial((x * x).at_most(gaussian._FITTED_SQUARE), coefficients) * x


def _gelu_grad(x: Register, gradient: Register, *, approximate: bool) -> Register:
    square = x * x
    if approximate:
        scaled = x * math.sqrt(2 / math.pi)
        gate = tanh(scaled * (1 + 0.044715 * square))
        return 0.5 * (1 + gate + (1 - gate * gate) * scaled * (1 + 0.134145 * square)) * gradient
    fraction, power = _normal_exp(-0.5 * square)
    below, slope = 1 / _one_plus_exp(_log_odds_against(x)), x * (1 / math.sqrt(2 * math.pi))
    return fraction.multiply_add(power * slope, below) * gradient


def _hardswish(x: Register, *, is_rounded: bool) -> Register:
    if is_rounded:  # for every 16-bit `x`, this rounds as a division by 6 does
        return (x + 3).clip(0, 6) * x * (1 / 6)
    return x.multiply_add(1 / 6, 0.5).clip(0, 1) * x


def _scale(x: Register, factor: Register, *, bias: float, bias_after_scale: bool) -> Register:
    if not bias:
        return x * factor
    return x * factor + bias if bias_after_scale else (x + bias) * factor


def _levels(x: Register, scale: Register, *, bit_length: int, round_type: int) -> Register:
    return _quantize(x, scale, qmax=largest_level(bit_length), round_type=round_type)


def _quantize(x: Register, scale: Register, *, qmax: int, round_type: int) -> Register:
    factor = qmax * (1 / (scale + 1e-6).where(scale > 1e-30, scale))
    if round_type == TIES_TO_EVEN:
        return (factor * x).intrinsic("rint").clip(-qmax - 1, qmax)
    exact = factor * x.clip(-scale, scale)
    whole = exact.intrinsic("trunc")
    return whole + (2 * (exact - whole)).intrinsic("trunc")


def _nearest_level(x: Register, scale: Register, *, bit_length: int, round_type: int) -> Register:
    level = _levels(x, scale, bit_length=bit_length, round_type=round_type)
    return level * scale / largest_level(bit_length)


FORMULAS: dict[type[PdOp], Callable[..., Register]] = {
    pd_op.AddOp: lambda x, y: x + y,
    pd_op.SubtractOp: lambda x, y: x - y,
    pd_op.MultiplyOp: lambda x, y: x * y,
    pd_op.DivideOp: lambda x, y: x / y,
    pd_op.MaximumOp: maximum,
    pd_op.MinimumOp: lambda x, y: x.at_most(y).where(y.is_nan(), y),
    pd_op.CastOp: lambda x: x,
    pd_op.DropoutOp: lambda x: x,
    pd_op.ScaleOp: _scale,
    pd_op.ClipOp: Register.clip,
    pd_op.AbsOp: lambda x: abs(x),
    pd_op.SquareOp: lambda x: x * x,
    pd_op.SqrtOp: lambda x: x.intrinsic("sqrt"),
    pd_op.RsqrtOp: lambda x: 1 / x.intrinsic("sqrt"),
    pd_op.ExpOp: exp,
    pd_op.LogOp: log,
    pd_op.PowOp: lambda x, *, y: x * x * x if y == 3 else x * x,
    pd_op.TanhOp: tanh,
    pd_op.SigmoidOp: sigmoid,
    pd_op.SiluOp: lambda x: sigmoid(x) * x,
    pd_op.SwishOp: lambda x: sigmoid(x) * x,
    pd_op.SwigluOp: lambda x, y: sigmoid(x) * x * y,
    pd_op.GeluOp: _gelu,
    pd_op.GeluGradOp: _gelu_grad,
    pd_op.ReluOp: lambda x: x.at_least(0),
    pd_op.Relu6Op: lambda x: x.clip(0, 6),
    pd_op.LeakyReluOp: lambda x, *, negative_slope: x.at_least(0) + x.at_most(0) * negative_slope,
    pd_op.PreluOp: lambda x, alpha: x.at_most(0) * alpha + x.at_least(0),
    pd_op.HardsigmoidOp: lambda x, *, slope, offset: (x * slope + offset).clip(0, 1),
    pd_op.HardswishOp: _hardswish,
    pd_op.BatchNormOp: lambda x, factor, shift: x * factor + shift,
    pd_op.FakeQuantizeMovingAverageAbsMaxOp: _levels,
    pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp: _nearest_level,
    pd_op.QuantizeLinearOp: _quantize,
    pd_op.DequantizeLinearOp: lambda x, scale, *, qmax: x * scale / qmax,
}
"""By keyword, a formula takes the op's attributes that it names, or `is_rounded`."""
