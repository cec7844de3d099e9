// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [-7, 2], shape = [2, 1])
%y = pd_builtin.constant(values = [2, -4], shape = [2])
%i = pd_builtin.constant(values = [-7, 6], shape = [2], dtype = i32)
%j = pd_builtin.constant(values = [2, 4], shape = [2], dtype = i32)
%a = pd_builtin.constant(values = [0, 0, 1, 1], shape = [4], dtype = i1)
%b = pd_builtin.constant(values = [0, 1, 0, 1], shape = [4], dtype = i1)
%gap = pd_builtin.constant(values = [nan, 0], shape = [2])
%near = pd_builtin.constant(values = [2.05, -5], shape = [2])
%tenth = pd_builtin.constant(values = [0.1], shape = [])
%tolerance = pd_builtin.constant(values = [0.1], shape = [], dtype = f64)

%add = pd_op.add(%x, %y)
pd_op.fetch(%add, name = "add", col = 0)
// CHECK{LITERAL}: add: float32[2, 2] = [[-5, -11], [4, -2]]
%subtract = pd_op.subtract(%x, %y)
pd_op.fetch(%subtract, name = "subtract", col = 1)
// CHECK-NEXT{LITERAL}: subtract: float32[2, 2] = [[-9, -3], [0, 6]]
%multiply = pd_op.multiply(%x, %y)
pd_op.fetch(%multiply, name = "multiply", col = 2)
// CHECK-NEXT{LITERAL}: multiply: float32[2, 2] = [[-14, 28], [4, -8]]
%divide = pd_op.divide(%x, %y)
pd_op.fetch(%divide, name = "divide", col = 3)
// CHECK-NEXT{LITERAL}: divide: float32[2, 2] = [[-3.5, 1.75], [1, -0.5]]
%floor_divide = pd_op.floor_divide(%x, %y)
pd_op.fetch(%floor_divide, name = "floor_divide", col = 4)
// CHECK-NEXT{LITERAL}: floor_divide: float32[2, 2] = [[-4, 1], [1, -1]]
%remainder = pd_op.remainder(%x, %y)
pd_op.fetch(%remainder, name = "remainder", col = 5)
// CHECK-NEXT{LITERAL}: remainder: float32[2, 2] = [[1, -3], [0, -2]]
%maximum = pd_op.maximum(%x, %y)
pd_op.fetch(%maximum, name = "maximum", col = 6)
// CHECK-NEXT{LITERAL}: maximum: float32[2, 2] = [[2, -4], [2, 2]]
%minimum = pd_op.minimum(%x, %y)
pd_op.fetch(%minimum, name = "minimum", col = 7)
// CHECK-NEXT{LITERAL}: minimum: float32[2, 2] = [[-7, -7], [2, -4]]
%elementwise_pow = pd_op.elementwise_pow(%x, %y)
pd_op.fetch(%elementwise_pow, name = "elementwise_pow", col = 8)
// CHECK-NEXT{LITERAL}: elementwise_pow: float32[2, 2] = [[49, 0.000416493], [4, 0.0625]]
%copysign = pd_op.copysign(%x, %y)
pd_op.fetch(%copysign, name = "copysign", col = 9)
// CHECK-NEXT{LITERAL}: copysign: float32[2, 2] = [[7, -7], [2, -2]]
%equal = pd_op.equal(%x, %y)
pd_op.fetch(%equal, name = "equal", col = 10)
// CHECK-NEXT{LITERAL}: equal: bool[2, 2] = [[false, false], [true, false]]
%not_equal = pd_op.not_equal(%x, %y)
pd_op.fetch(%not_equal, name = "not_equal", col = 11)
// CHECK-NEXT{LITERAL}: not_equal: bool[2, 2] = [[true, true], [false, true]]
%less_than = pd_op.less_than(%x, %y)
pd_op.fetch(%less_than, name = "less_than", col = 12)
// CHECK-NEXT{LITERAL}: less_than: bool[2, 2] = [[true, true], [false, false]]
%less_equal = pd_op.less_equal(%x, %y)
pd_op.fetch(%less_equal, name = "less_equal", col = 13)
// CHECK-NEXT{LITERAL}: less_equal: bool[2, 2] = [[true, true], [true, false]]
%greater_than = pd_op.greater_than(%x, %y)
pd_op.fetch(%greater_than, name = "greater_than", col = 14)
// CHECK-NEXT{LITERAL}: greater_than: bool[2, 2] = [[false, false], [false, true]]
%greater_equal = pd_op.greater_equal(%x, %y)
pd_op.fetch(%greater_equal, name = "greater_equal", col = 15)
// CHECK-NEXT{LITERAL}: greater_equal: bool[2, 2] = [[false, false], [true, true]]
%fmax = pd_op.fmax(%gap, %y)
pd_op.fetch(%fmax, name = "fmax", col = 16)
// CHECK-NEXT: fmax: float32[2] = [2, 0]
%fmin = pd_op.fmin(%gap, %y)
pd_op.fetch(%fmin, name = "fmin", col = 17)
// CHECK-NEXT: fmin: float32[2] = [2, -4]
%heaviside = pd_op.heaviside(%y, %near)
pd_op.fetch(%heaviside, name = "heaviside", col = 18)
// CHECK-NEXT: heaviside: float32[2] = [1, 0]
%atan2 = pd_op.atan2(%y, %near)
pd_op.fetch(%atan2, name = "atan2", col = 19)
// CHECK-NEXT: atan2: float32[2] = [0.773053, -2.46685]
%lerp = pd_op.lerp(%x, %y, %tenth)
pd_op.fetch(%lerp, name = "lerp", col = 20)
// CHECK-NEXT{LITERAL}: lerp: float32[2, 2] = [[-6.1, -6.7], [2, 1.4]]

// Integer division truncates; the other two round down.
%quotient = pd_op.divide(%i, %j)
pd_op.fetch(%quotient, name = "quotient", col = 21)
// CHECK-NEXT: quotient: int32[2] = [-3, 1]
%floored = pd_op.floor_divide(%i, %j)
pd_op.fetch(%floored, name = "floored", col = 22)
// CHECK-NEXT: floored: int32[2] = [-4, 1]
%modulus = pd_op.remainder(%i, %j)
pd_op.fetch(%modulus, name = "modulus", col = 23)
// CHECK-NEXT: modulus: int32[2] = [1, 2]
%bitwise_and = pd_op.bitwise_and(%i, %j)
pd_op.fetch(%bitwise_and, name = "bitwise_and", col = 24)
// CHECK-NEXT: bitwise_and: int32[2] = [0, 4]
%bitwise_or = pd_op.bitwise_or(%i, %j)
pd_op.fetch(%bitwise_or, name = "bitwise_or", col = 25)
// CHECK-NEXT: bitwise_or: int32[2] = [-5, 6]
%bitwise_xor = pd_op.bitwise_xor(%i, %j)
pd_op.fetch(%bitwise_xor, name = "bitwise_xor", col = 26)
// CHECK-NEXT: bitwise_xor: int32[2] = [-5, 2]
%bitwise_left_shift = pd_op.bitwise_left_shift(%i, %j)
pd_op.fetch(%bitwise_left_shift, name = "bitwise_left_shift", col = 27)
// CHECK-NEXT: bitwise_left_shift: int32[2] = [-28, 96]
%bitwise_right_shift = pd_op.bitwise_right_shift(%i, %j)
pd_op.fetch(%bitwise_right_shift, name = "bitwise_right_shift", col = 28)
// CHECK-NEXT: bitwise_right_shift: int32[2] = [-2, 0]
%zero_filled = pd_op.bitwise_right_shift(%i, %j, is_arithmetic = false)
pd_op.fetch(%zero_filled, name = "zero_filled", col = 29)
// CHECK-NEXT: zero_filled: int32[2] = [1073741822, 0]
%logical_and = pd_op.logical_and(%a, %b)
pd_op.fetch(%logical_and, name = "logical_and", col = 30)
// CHECK-NEXT: logical_and: bool[4] = [false, false, false, true]
%logical_or = pd_op.logical_or(%a, %b)
pd_op.fetch(%logical_or, name = "logical_or", col = 31)
// CHECK-NEXT: logical_or: bool[4] = [false, true, true, true]
%logical_xor = pd_op.logical_xor(%a, %b)
pd_op.fetch(%logical_xor, name = "logical_xor", col = 32)
// CHECK-NEXT: logical_xor: bool[4] = [false, true, true, false]
%isclose = pd_op.isclose(%y, %near, %tolerance, %tolerance)
pd_op.fetch(%isclose, name = "isclose", col = 33)
// CHECK-NEXT: isclose: bool[2] = [true, false]
%allclose = pd_op.allclose(%y, %near, %tolerance, %tolerance)
pd_op.fetch(%allclose, name = "allclose", col = 34)
// CHECK-NEXT: allclose: bool[] = false
%equal_all = pd_op.equal_all(%y, %y)
pd_op.fetch(%equal_all, name = "equal_all", col = 35)
// CHECK-NEXT: equal_all: bool[] = true
%where = pd_op.where(%isclose, %y, %near)
pd_op.fetch(%where, name = "where", col = 36)
// CHECK-NEXT: where: float32[2] = [2, -5]
