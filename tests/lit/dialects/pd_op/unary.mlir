// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [-2, -0.5, 0, 1.5], shape = [4])
%p = pd_builtin.constant(values = [0.25, 0.5], shape = [2])
%big = pd_builtin.constant(values = [2, 5], shape = [2])
%ties = pd_builtin.constant(values = [-2.5, -0.5, 1.5, 2.5], shape = [4])
%odd = pd_builtin.constant(values = [1, inf, nan], shape = [3])
%n = pd_builtin.constant(values = [-3, 0, 5], shape = [3], dtype = i32)
%two = pd_builtin.constant(values = [2], shape = [])
%one = pd_builtin.constant(values = [1], shape = [])

%exp = pd_op.exp(%x)
pd_op.fetch(%exp, name = "exp", col = 0)
// CHECK:      exp: float32[4] = [0.135335, 0.60653{{[0-9]*}}, 1, 4.48169]
%expm1 = pd_op.expm1(%x)
pd_op.fetch(%expm1, name = "expm1", col = 1)
// CHECK-NEXT: expm1: float32[4] = [-0.86466{{[0-9]*}}, -0.393469, 0, 3.48169]
%sin = pd_op.sin(%x)
pd_op.fetch(%sin, name = "sin", col = 2)
// CHECK-NEXT: sin: float32[4] = [-0.90929{{[0-9]*}}, -0.47942{{[0-9]*}}, 0, 0.997495]
%cos = pd_op.cos(%x)
pd_op.fetch(%cos, name = "cos", col = 3)
// CHECK-NEXT: cos: float32[4] = [-0.416147, 0.87758{{[0-9]*}}, 1, 0.0707372]
%tan = pd_op.tan(%x)
pd_op.fetch(%tan, name = "tan", col = 4)
// CHECK-NEXT: tan: float32[4] = [2.18504, -0.54630{{[0-9]*}}, 0, 14.1014]
%atan = pd_op.atan(%x)
pd_op.fetch(%atan, name = "atan", col = 5)
// CHECK-NEXT: atan: float32[4] = [-1.10715, -0.46364{{[0-9]*}}, 0, 0.98279{{[0-9]*}}]
%sinh = pd_op.sinh(%x)
pd_op.fetch(%sinh, name = "sinh", col = 6)
// CHECK-NEXT: sinh: float32[4] = [-3.62686, -0.521095, 0, 2.12928]
%cosh = pd_op.cosh(%x)
pd_op.fetch(%cosh, name = "cosh", col = 7)
// CHECK-NEXT: cosh: float32[4] = [3.7622, 1.12763, 1, 2.35241]
%asinh = pd_op.asinh(%x)
pd_op.fetch(%asinh, name = "asinh", col = 8)
// CHECK-NEXT: asinh: float32[4] = [-1.4436{{[0-9]*}}, -0.481212, 0, 1.19476]
%erf = pd_op.erf(%x)
pd_op.fetch(%erf, name = "erf", col = 9)
// CHECK-NEXT: erf: float32[4] = [-0.99532{{[0-9]*}}, -0.5205, 0, 0.96610{{[0-9]*}}]
%abs = pd_op.abs(%x)
pd_op.fetch(%abs, name = "abs", col = 10)
// CHECK-NEXT: abs: float32[4] = [2, 0.5, 0, 1.5]
%sign = pd_op.sign(%x)
pd_op.fetch(%sign, name = "sign", col = 11)
// CHECK-NEXT: sign: float32[4] = [-1, -1, 0, 1]
%floor = pd_op.floor(%x)
pd_op.fetch(%floor, name = "floor", col = 12)
// CHECK-NEXT: floor: float32[4] = [-2, -1, 0, 1]
%ceil = pd_op.ceil(%x)
pd_op.fetch(%ceil, name = "ceil", col = 13)
// CHECK-NEXT: ceil: float32[4] = [-2, -0, 0, 2]
%trunc = pd_op.trunc(%x)
pd_op.fetch(%trunc, name = "trunc", col = 14)
// CHECK-NEXT: trunc: float32[4] = [-2, -0, 0, 1]
%square = pd_op.square(%x)
pd_op.fetch(%square, name = "square", col = 15)
// CHECK-NEXT: square: float32[4] = [4, 0.25, 0, 2.25]
%logical_not = pd_op.logical_not(%x)
pd_op.fetch(%logical_not, name = "logical_not", col = 16)
// CHECK-NEXT: logical_not: bool[4] = [false, false, true, false]
%log = pd_op.log(%p)
pd_op.fetch(%log, name = "log", col = 17)
// CHECK-NEXT: log: float32[2] = [-1.38629, -0.693147]
%log2 = pd_op.log2(%p)
pd_op.fetch(%log2, name = "log2", col = 18)
// CHECK-NEXT: log2: float32[2] = [-2, -1]
%log10 = pd_op.log10(%p)
pd_op.fetch(%log10, name = "log10", col = 19)
// CHECK-NEXT: log10: float32[2] = [-0.60206, -0.30103]
%log1p = pd_op.log1p(%p)
pd_op.fetch(%log1p, name = "log1p", col = 20)
// CHECK-NEXT: log1p: float32[2] = [0.22314{{[0-9]*}}, 0.405465]
%sqrt = pd_op.sqrt(%p)
pd_op.fetch(%sqrt, name = "sqrt", col = 21)
// CHECK-NEXT: sqrt: float32[2] = [0.5, 0.70710{{[0-9]*}}]
%rsqrt = pd_op.rsqrt(%p)
pd_op.fetch(%rsqrt, name = "rsqrt", col = 22)
// CHECK-NEXT: rsqrt: float32[2] = [2, 1.41421]
%reciprocal = pd_op.reciprocal(%p)
pd_op.fetch(%reciprocal, name = "reciprocal", col = 23)
// CHECK-NEXT: reciprocal: float32[2] = [4, 2]
%asin = pd_op.asin(%p)
pd_op.fetch(%asin, name = "asin", col = 24)
// CHECK-NEXT: asin: float32[2] = [0.25268, 0.523599]
%acos = pd_op.acos(%p)
pd_op.fetch(%acos, name = "acos", col = 25)
// CHECK-NEXT: acos: float32[2] = [1.31812, 1.0472]
%atanh = pd_op.atanh(%p)
pd_op.fetch(%atanh, name = "atanh", col = 26)
// CHECK-NEXT: atanh: float32[2] = [0.255413, 0.549306]
%erfinv = pd_op.erfinv(%p)
pd_op.fetch(%erfinv, name = "erfinv", col = 27)
// CHECK-NEXT: erfinv: float32[2] = [0.225312, 0.476936]
%logit = pd_op.logit(%p)
pd_op.fetch(%logit, name = "logit", col = 28)
// CHECK-NEXT: logit: float32[2] = [-1.09861, 0]
%acosh = pd_op.acosh(%big)
pd_op.fetch(%acosh, name = "acosh", col = 29)
// CHECK-NEXT: acosh: float32[2] = [1.31696, 2.29243]
%lgamma = pd_op.lgamma(%big)
pd_op.fetch(%lgamma, name = "lgamma", col = 30)
// CHECK-NEXT: lgamma: float32[2] = [0, 3.1780{{[0-9]*}}]
%digamma = pd_op.digamma(%big)
pd_op.fetch(%digamma, name = "digamma", col = 31)
// CHECK-NEXT: digamma: float32[2] = [0.422784, 1.50612]
%isnan = pd_op.isnan(%odd)
pd_op.fetch(%isnan, name = "isnan", col = 32)
// CHECK-NEXT: isnan: bool[3] = [false, false, true]
%isinf = pd_op.isinf(%odd)
pd_op.fetch(%isinf, name = "isinf", col = 33)
// CHECK-NEXT: isinf: bool[3] = [false, true, false]
%isfinite = pd_op.isfinite(%odd)
pd_op.fetch(%isfinite, name = "isfinite", col = 34)
// CHECK-NEXT: isfinite: bool[3] = [true, false, false]
%round = pd_op.round(%ties)
pd_op.fetch(%round, name = "round", col = 35)
// CHECK-NEXT: round: float32[4] = [-2, -0, 2, 2]
%tenths = pd_op.round(%p, decimals = 1)
pd_op.fetch(%tenths, name = "tenths", col = 36)
// CHECK-NEXT: tenths: float32[2] = [0.2, 0.5]

// Integers give float32.
%exp_of_integers = pd_op.exp(%n)
pd_op.fetch(%exp_of_integers, name = "exp_of_integers", col = 37)
// CHECK-NEXT: exp_of_integers: float32[3] = [0.049787{{[0-9]*}}, 1, 148.413]
%bitwise_not = pd_op.bitwise_not(%n)
pd_op.fetch(%bitwise_not, name = "bitwise_not", col = 38)
// CHECK-NEXT: bitwise_not: int32[3] = [2, -1, -6]
%cast = pd_op.cast(%ties, dtype = i32)
pd_op.fetch(%cast, name = "cast", col = 39)
// CHECK-NEXT: cast: int32[4] = [-2, 0, 1, 2]
%scale = pd_op.scale(%x, %two, bias = 1)
pd_op.fetch(%scale, name = "scale", col = 40)
// CHECK-NEXT: scale: float32[4] = [-3, 0, 1, 4]
%bias_first = pd_op.scale(%n, %two, bias = 1, bias_after_scale = false)
pd_op.fetch(%bias_first, name = "bias_first", col = 41)
// CHECK-NEXT: bias_first: int32[3] = [-4, 2, 12]
%clip = pd_op.clip(%x, %one, %two)
pd_op.fetch(%clip, name = "clip", col = 42)
// CHECK-NEXT: clip: float32[4] = [1, 1, 1, 1.5]
%pow = pd_op.pow(%x, y = 3)
pd_op.fetch(%pow, name = "pow", col = 43)
// CHECK-NEXT: pow: float32[4] = [-8, -0.125, 0, 3.375]
%increment = pd_op.increment(%one, value = 2)
pd_op.fetch(%increment, name = "increment", col = 44)
// CHECK-NEXT: increment: float32[] = 3
