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
check.expect_close(%exp, values = [0.135335, 0.606531, 1, 4.48169], shape = [4])
%expm1 = pd_op.expm1(%x)
check.expect_close(%expm1, values = [-0.864665, -0.393469, 0, 3.48169], shape = [4])
%sin = pd_op.sin(%x)
check.expect_close(%sin, values = [-0.909297, -0.479426, 0, 0.997495], shape = [4])
%cos = pd_op.cos(%x)
check.expect_close(%cos, values = [-0.416147, 0.877583, 1, 0.0707372], shape = [4])
%tan = pd_op.tan(%x)
check.expect_close(%tan, values = [2.18504, -0.546302, 0, 14.1014], shape = [4])
%atan = pd_op.atan(%x)
check.expect_close(%atan, values = [-1.10715, -0.463648, 0, 0.982794], shape = [4])
%sinh = pd_op.sinh(%x)
check.expect_close(%sinh, values = [-3.62686, -0.521095, 0, 2.12928], shape = [4])
%cosh = pd_op.cosh(%x)
check.expect_close(%cosh, values = [3.7622, 1.12763, 1, 2.35241], shape = [4])
%asinh = pd_op.asinh(%x)
check.expect_close(%asinh, values = [-1.44364, -0.481212, 0, 1.19476], shape = [4])
%erf = pd_op.erf(%x)
check.expect_close(%erf, values = [-0.995322, -0.5205, 0, 0.966105], shape = [4])
%abs = pd_op.abs(%x)
pd_op.fetch(%abs, name = "abs", col = 0)
// CHECK:      abs: float32[4] = [2, 0.5, 0, 1.5]
%sign = pd_op.sign(%x)
pd_op.fetch(%sign, name = "sign", col = 1)
// CHECK-NEXT: sign: float32[4] = [-1, -1, 0, 1]
%floor = pd_op.floor(%x)
pd_op.fetch(%floor, name = "floor", col = 2)
// CHECK-NEXT: floor: float32[4] = [-2, -1, 0, 1]
%ceil = pd_op.ceil(%x)
pd_op.fetch(%ceil, name = "ceil", col = 3)
// CHECK-NEXT: ceil: float32[4] = [-2, -0, 0, 2]
%trunc = pd_op.trunc(%x)
pd_op.fetch(%trunc, name = "trunc", col = 4)
// CHECK-NEXT: trunc: float32[4] = [-2, -0, 0, 1]
%square = pd_op.square(%x)
pd_op.fetch(%square, name = "square", col = 5)
// CHECK-NEXT: square: float32[4] = [4, 0.25, 0, 2.25]
%logical_not = pd_op.logical_not(%x)
pd_op.fetch(%logical_not, name = "logical_not", col = 6)
// CHECK-NEXT: logical_not: bool[4] = [false, false, true, false]
%log = pd_op.log(%p)
check.expect_close(%log, values = [-1.38629, -0.693147], shape = [2])
%log2 = pd_op.log2(%p)
pd_op.fetch(%log2, name = "log2", col = 7)
// CHECK-NEXT: log2: float32[2] = [-2, -1]
%log10 = pd_op.log10(%p)
check.expect_close(%log10, values = [-0.60206, -0.30103], shape = [2])
%log1p = pd_op.log1p(%p)
check.expect_close(%log1p, values = [0.223144, 0.405465], shape = [2])
%sqrt = pd_op.sqrt(%p)
check.expect_close(%sqrt, values = [0.5, 0.707107], shape = [2])
%rsqrt = pd_op.rsqrt(%p)
check.expect_close(%rsqrt, values = [2, 1.41421], shape = [2])
%reciprocal = pd_op.reciprocal(%p)
pd_op.fetch(%reciprocal, name = "reciprocal", col = 8)
// CHECK-NEXT: reciprocal: float32[2] = [4, 2]
%asin = pd_op.asin(%p)
check.expect_close(%asin, values = [0.25268, 0.523599], shape = [2])
%acos = pd_op.acos(%p)
check.expect_close(%acos, values = [1.31812, 1.0472], shape = [2])
%atanh = pd_op.atanh(%p)
check.expect_close(%atanh, values = [0.255413, 0.549306], shape = [2])
%erfinv = pd_op.erfinv(%p)
check.expect_close(%erfinv, values = [0.225312, 0.476936], shape = [2])
%logit = pd_op.logit(%p)
check.expect_close(%logit, values = [-1.09861, 0], shape = [2])
%acosh = pd_op.acosh(%big)
check.expect_close(%acosh, values = [1.31696, 2.29243], shape = [2])
%lgamma = pd_op.lgamma(%big)
check.expect_close(%lgamma, values = [0, 3.17805], shape = [2])
%digamma = pd_op.digamma(%big)
check.expect_close(%digamma, values = [0.422784, 1.50612], shape = [2])
%isnan = pd_op.isnan(%odd)
pd_op.fetch(%isnan, name = "isnan", col = 9)
// CHECK-NEXT: isnan: bool[3] = [false, false, true]
%isinf = pd_op.isinf(%odd)
pd_op.fetch(%isinf, name = "isinf", col = 10)
// CHECK-NEXT: isinf: bool[3] = [false, true, false]
%isfinite = pd_op.isfinite(%odd)
pd_op.fetch(%isfinite, name = "isfinite", col = 11)
// CHECK-NEXT: isfinite: bool[3] = [true, false, false]
%round = pd_op.round(%ties)
pd_op.fetch(%round, name = "round", col = 12)
// CHECK-NEXT: round: float32[4] = [-2, -0, 2, 2]
%tenths = pd_op.round(%p, decimals = 1)
pd_op.fetch(%tenths, name = "tenths", col = 13)
// CHECK-NEXT: tenths: float32[2] = [0.2, 0.5]

// Integers give float32.
%exp_of_integers = pd_op.exp(%n)
check.expect_close(%exp_of_integers, values = [0.0497871, 1, 148.413], shape = [3])
%bitwise_not = pd_op.bitwise_not(%n)
pd_op.fetch(%bitwise_not, name = "bitwise_not", col = 14)
// CHECK-NEXT: bitwise_not: int32[3] = [2, -1, -6]
%cast = pd_op.cast(%ties, dtype = i32)
pd_op.fetch(%cast, name = "cast", col = 15)
// CHECK-NEXT: cast: int32[4] = [-2, 0, 1, 2]
%scale = pd_op.scale(%x, %two, bias = 1)
pd_op.fetch(%scale, name = "scale", col = 16)
// CHECK-NEXT: scale: float32[4] = [-3, 0, 1, 4]
%bias_first = pd_op.scale(%n, %two, bias = 1, bias_after_scale = false)
pd_op.fetch(%bias_first, name = "bias_first", col = 17)
// CHECK-NEXT: bias_first: int32[3] = [-4, 2, 12]
%clip = pd_op.clip(%x, %one, %two)
pd_op.fetch(%clip, name = "clip", col = 18)
// CHECK-NEXT: clip: float32[4] = [1, 1, 1, 1.5]
%pow = pd_op.pow(%x, y = 3)
pd_op.fetch(%pow, name = "pow", col = 19)
// CHECK-NEXT: pow: float32[4] = [-8, -0.125, 0, 3.375]
%increment = pd_op.increment(%one, value = 2)
pd_op.fetch(%increment, name = "increment", col = 20)
// CHECK-NEXT: increment: float32[] = 3
