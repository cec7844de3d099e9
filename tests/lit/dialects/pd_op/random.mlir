// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

// These draws have one possible outcome; the unit tests check the distributions.
%x = pd_builtin.constant(values = [2, 4], shape = [2])
%certain = pd_builtin.constant(values = [1, 0], shape = [2])
%zeros = pd_builtin.constant(values = [0, 0], shape = [2])
%shape = pd_op.full_int_array(value = [2])
%quarter = pd_op.full(shape = [1], value = 0.25, dtype = f32)
%one = pd_op.full(shape = [1], value = 1.0, dtype = f32)
%three = pd_op.full(shape = [1], value = 3, dtype = i32)

%downgraded, %unused = pd_op.dropout(%x, %quarter, is_test = true)
%unchanged, %ignored = pd_op.dropout(%x, %quarter, is_test = true, mode = "upscale_in_train")
%seed = pd_op.seed(seed = 7)
%dropped, %mask = pd_op.dropout(%x, seed_tensor = %seed, %one, mode = "upscale_in_train")

%uniform = pd_op.uniform(%shape, %quarter, %quarter)
%gaussian = pd_op.gaussian(%shape, mean = 3.0, std = 0.0)
%truncated = pd_op.truncated_gaussian_random(shape = [2], a = 0.5, b = 0.5)
%integers = pd_op.randint(%shape, low = 4, high = 5)
%order = pd_op.randperm(n = 1)
%coins = pd_op.bernoulli(%certain)
%counts = pd_op.poisson(%zeros)
%picks = pd_op.multinomial(%certain, %three, replacement = true)

pd_op.fetch(%downgraded, name = "downgraded", col = 0)
// CHECK{LITERAL}: downgraded: float32[2] = [1.5, 3]
pd_op.fetch(%unchanged, name = "unchanged", col = 1)
// CHECK{LITERAL}: unchanged: float32[2] = [2, 4]
pd_op.fetch(%seed, name = "seed", col = 2)
// CHECK{LITERAL}: seed: int32[1] = [7]
pd_op.fetch(%dropped, name = "dropped", col = 3)
// CHECK{LITERAL}: dropped: float32[2] = [0, 0]
pd_op.fetch(%mask, name = "mask", col = 4)
// CHECK{LITERAL}: mask: uint8[2] = [0, 0]
pd_op.fetch(%uniform, name = "uniform", col = 5)
// CHECK{LITERAL}: uniform: float32[2] = [0.25, 0.25]
pd_op.fetch(%gaussian, name = "gaussian", col = 6)
// CHECK{LITERAL}: gaussian: float32[2] = [3, 3]
pd_op.fetch(%truncated, name = "truncated", col = 7)
// CHECK{LITERAL}: truncated: float32[2] = [0.5, 0.5]
pd_op.fetch(%integers, name = "integers", col = 8)
// CHECK{LITERAL}: integers: int64[2] = [4, 4]
pd_op.fetch(%order, name = "order", col = 9)
// CHECK{LITERAL}: order: int64[1] = [0]
pd_op.fetch(%coins, name = "coins", col = 10)
// CHECK{LITERAL}: coins: float32[2] = [1, 0]
pd_op.fetch(%counts, name = "counts", col = 11)
// CHECK{LITERAL}: counts: float32[2] = [0, 0]
pd_op.fetch(%picks, name = "picks", col = 12)
// CHECK{LITERAL}: picks: int64[3] = [0, 0, 0]
