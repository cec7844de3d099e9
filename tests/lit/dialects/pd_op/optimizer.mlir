// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%w = pd_builtin.constant(values = [1, 2], shape = [2])
%g = pd_builtin.constant(values = [4, -2], shape = [2])
%zeros = pd_op.full(shape = [2], value = 0.0)
%ones = pd_op.full(shape = [2], value = 1.0)
%half = pd_op.full(shape = [1], value = 0.5)
%rate = pd_op.full(shape = [1], value = 0.25)
%beta2 = pd_op.full(shape = [1], value = 0.75)
%zero = pd_op.full(shape = [1], value = 0.0)
%yes = pd_op.full(shape = [1], value = 1, dtype = i1)
%no = pd_op.full(shape = [1], value = 0, dtype = i1)

// The master weight is updated, and the weight is that, rounded.
%master = pd_builtin.constant(values = [2049.5, 2], shape = [2])
%low = pd_op.cast(%w, dtype = f16)
%sgd:2 = pd_op.sgd_(%low, %rate, %g, master_param = %master, multi_precision = true)
pd_op.fetch(%sgd#0, name = "sgd", col = 0)
pd_op.fetch(%sgd#1, name = "master", col = 1)
// CHECK:      sgd: float16[2] = [2048, 2.5]
// CHECK-NEXT: master: float32[2] = [2048.5, 2.5]

// The gradient is g / 2 + w = [3, 1], the velocity [3.5, 1.5], and the direction [4.75, 1.75].
%momentum:3 = pd_op.momentum_(%w, %g, %ones, %rate, mu = 0.5, use_nesterov = true, rescale_grad = 0.5, regularization_method = "l2_decay", regularization_coeff = 1.0)
pd_op.fetch(%momentum#0, name = "momentum", col = 2)
// CHECK-NEXT: momentum: float32[2] = [-0.1875, 1.5625]

// The root of the running square is |g| / 2, so the update is twice the sign.
%adadelta:4 = pd_op.adadelta_(%w, %g, %zeros, %ones, %rate, rho = 0.75, epsilon = 0.0)
pd_op.fetch(%adadelta#0, name = "adadelta", col = 3)
pd_op.fetch(%adadelta#2, name = "squared_update", col = 4)
// CHECK-NEXT: adadelta: float32[2] = [0.5, 2.5]
// CHECK-NEXT: squared_update: float32[2] = [1.75, 1.75]

// Adam's first step is the rate times the sign.
%adam:7 = pd_op.adam_(%w, %g, %rate, %zeros, %zeros, %half, %beta2, %half, %beta2, %zero, skip_update = %no)
pd_op.fetch(%adam#0, name = "adam", col = 5)
pd_op.fetch(%adam#4, name = "beta1_pow", col = 6)
// CHECK-NEXT: adam: float32[2] = [0.75, 2.25]
// CHECK-NEXT: beta1_pow: float32[1] = [0.25]

%skipped:7 = pd_op.adam_(%w, %g, %rate, %zeros, %zeros, %half, %beta2, %half, %beta2, %zero, skip_update = %yes)
pd_op.fetch(%skipped#0, name = "skipped", col = 7)
pd_op.fetch(%skipped#4, name = "same_pow", col = 8)
// CHECK-NEXT: skipped: float32[2] = [1, 2]
// CHECK-NEXT: same_pow: float32[1] = [0.5]

// The second moment is [4, 1], so a past maximum of 4 halves the second step. The rate is 0.125.
%fours = pd_op.full(shape = [2], value = 4.0)
%adamw:7 = pd_op.adamw_(%w, %g, %rate, %zeros, %zeros, %half, %beta2, %half, %beta2, %zero, moment2_max = %fours, amsgrad = true, lr_ratio = 0.5, coeff = 2.0, with_decay = true, use_global_beta_pow = true)
pd_op.fetch(%adamw#0, name = "adamw", col = 9)
pd_op.fetch(%adamw#4, name = "global_pow", col = 10)
// CHECK-NEXT: adamw: float32[2] = [0.625, 1.5625]
// CHECK-NEXT: global_pow: float32[1] = [0.5]

%ws = pd_builtin.combine(%w, %ones)
%gs = pd_builtin.combine(%g, %g)
%rates = pd_builtin.combine(%rate, %half)
%moments = pd_builtin.combine(%zeros, %zeros)
%pow1 = pd_builtin.combine(%half, %half)
%pow2 = pd_builtin.combine(%beta2, %beta2)
%merged:7 = pd_op.merged_adam_(%ws, %gs, %rates, %moments, %moments, %pow1, %pow2, %half, %beta2, %zero)
%second = pd_builtin.slice(%merged#0, index = 1)
pd_op.fetch(%second, name = "merged", col = 11)
// CHECK-NEXT: merged: float32[2] = [0.5, 1.5]

%scale = pd_op.full(shape = [1], value = 8.0)
%bad = pd_builtin.constant(values = [inf], shape = [1])
%all = pd_builtin.combine(%g, %bad)
%unscaled, %found = pd_op.check_finite_and_unscale_(%all, %scale)
%first = pd_builtin.slice(%unscaled, index = 0)
pd_op.fetch(%first, name = "unscaled", col = 12)
pd_op.fetch(%found, name = "found", col = 13)
// CHECK-NEXT: unscaled: float32[2] = [0.5, -0.25]
// CHECK-NEXT: found: bool[1] = [true]

%count = pd_op.full(shape = [1], value = 1, dtype = i32)
%update:4 = pd_op.update_loss_scaling_(%unscaled, %found, %scale, %count, %count, %no, incr_every_n_steps = 9, decr_every_n_nan_or_inf = 2, incr_ratio = 2.0, decr_ratio = 0.3125)
%zeroed = pd_builtin.slice(%update#0, index = 1)
pd_op.fetch(%zeroed, name = "zeroed", col = 14)
pd_op.fetch(%update#1, name = "scale", col = 15)
// CHECK-NEXT: zeroed: float32[1] = [0]
// CHECK-NEXT: scale: float32[1] = [2.5]
