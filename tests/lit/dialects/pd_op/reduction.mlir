// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%m = pd_builtin.constant(values = [1, -2, 3, 4, 0, -6], shape = [2, 3])
%row = pd_builtin.constant(values = [1, 2, 3], shape = [3])
%flags = pd_builtin.constant(values = [1, 1, 0, 1], shape = [2, 2], dtype = i1)
%last = pd_op.full_int_array(value = [-1])
%every = pd_op.full_int_array(value = [])
%one = pd_builtin.constant(values = [1], shape = [], dtype = i64)
%pair = pd_builtin.combine(%m, %m)

%sum = pd_op.sum(%m, %last)
pd_op.fetch(%sum, name = "sum", col = 0)
// CHECK:      sum: float32[2] = [2, -2]
%mean = pd_op.mean(%m, %last)
check.expect_close(%mean, values = [0.666667, -0.666667], shape = [2])
%max = pd_op.max(%m, %last)
pd_op.fetch(%max, name = "max", col = 1)
// CHECK-NEXT: max: float32[2] = [3, 4]
%min = pd_op.min(%m, %last)
pd_op.fetch(%min, name = "min", col = 2)
// CHECK-NEXT: min: float32[2] = [-2, -6]
%prod = pd_op.prod(%m, %last)
pd_op.fetch(%prod, name = "prod", col = 3)
// CHECK-NEXT: prod: float32[2] = [-6, -0]
%frobenius_norm = pd_op.frobenius_norm(%m, %last)
check.expect_close(%frobenius_norm, values = [3.74166, 7.2111], shape = [2])
%count = pd_op.sum(%flags, %every, keepdim = true)
pd_op.fetch(%count, name = "count", col = 4)
// CHECK-NEXT{LITERAL}: count: int64[1, 1] = [[3]]
%all = pd_op.all(%flags, axis = [0])
pd_op.fetch(%all, name = "all", col = 5)
// CHECK-NEXT: all: bool[2] = [false, true]
%any = pd_op.any(%flags, axis = [0])
pd_op.fetch(%any, name = "any", col = 6)
// CHECK-NEXT: any: bool[2] = [true, true]
%amax = pd_op.amax(%m, axis = [0])
pd_op.fetch(%amax, name = "amax", col = 7)
// CHECK-NEXT: amax: float32[3] = [4, 0, 3]
%amin = pd_op.amin(%m, axis = [0])
pd_op.fetch(%amin, name = "amin", col = 8)
// CHECK-NEXT: amin: float32[3] = [1, -2, -6]
%logsumexp = pd_op.logsumexp(%m, axis = [0])
check.expect_close(%logsumexp, values = [4.04859, 0.126928, 3.00012], shape = [3])
%var = pd_op.var(%m, axis = [0])
pd_op.fetch(%var, name = "var", col = 9)
// CHECK-NEXT: var: float32[3] = [4.5, 2, 40.5]
%std = pd_op.std(%m, axis = [0])
check.expect_close(%std, values = [2.12132, 1.41421, 6.36396], shape = [3])
%mean_all = pd_op.mean_all(%m)
pd_op.fetch(%mean_all, name = "mean_all", col = 10)
// CHECK-NEXT: mean_all: float32[] = 0
%add_n = pd_op.add_n(%pair)
pd_op.fetch(%add_n, name = "add_n", col = 11)
// CHECK-NEXT{LITERAL}: add_n: float32[2, 3] = [[2, -4, 6], [8, 0, -12]]
%p_norm = pd_op.p_norm(%m, porder = 1)
pd_op.fetch(%p_norm, name = "p_norm", col = 12)
// CHECK-NEXT: p_norm: float32[2] = [6, 10]
%largest = pd_op.p_norm(%m, porder = inf, asvector = true)
pd_op.fetch(%largest, name = "largest", col = 13)
// CHECK-NEXT: largest: float32[] = 6
%unit, %length = pd_op.norm(%m, axis = 0)
check.expect_close(%unit, values = [0.242536, -1, 0.447214, 0.970143, 0, -0.894427], shape = [2, 3])
check.expect_close(%length, values = [4.12311, 2, 6.7082], shape = [1, 3])
%squared_l2_norm = pd_op.squared_l2_norm(%m)
pd_op.fetch(%squared_l2_norm, name = "squared_l2_norm", col = 14)
// CHECK-NEXT: squared_l2_norm: float32[1] = [66]
%dist = pd_op.dist(%m, %row)
check.expect_close(%dist, values = [10.4881])
%clip_by_norm = pd_op.clip_by_norm(%row, max_norm = 1)
check.expect_close(%clip_by_norm, values = [0.267261, 0.534522, 0.801784], shape = [3])
%cumsum = pd_op.cumsum(%m, %one)
pd_op.fetch(%cumsum, name = "cumsum", col = 15)
// CHECK-NEXT{LITERAL}: cumsum: float32[2, 3] = [[1, -1, 2], [4, 4, -2]]
%later = pd_op.cumsum(%m, %one, exclusive = true, reverse = true)
pd_op.fetch(%later, name = "later", col = 16)
// CHECK-NEXT{LITERAL}: later: float32[2, 3] = [[1, 3, 0], [-6, -6, 0]]
%cumprod = pd_op.cumprod(%m, dim = 1)
pd_op.fetch(%cumprod, name = "cumprod", col = 17)
// CHECK-NEXT{LITERAL}: cumprod: float32[2, 3] = [[1, -2, -6], [4, 0, -0]]
%logcumsumexp = pd_op.logcumsumexp(%row)
check.expect_close(%logcumsumexp, values = [1, 2.31326, 3.40761], shape = [3])
