// RUN: %roundtrip
// RUN: xpir-run %s

// The expected values are Paddle 3.3's.

%w = pd_builtin.constant(values = [3, 4], shape = [2])
%g = pd_builtin.constant(values = [4, -3], shape = [2])
%m = pd_builtin.constant(values = [0.5, -0.25], shape = [2])
%v = pd_builtin.constant(values = [1, 2], shape = [2])
%rate = pd_builtin.constant(values = [0.25], shape = [1])
%half = pd_builtin.constant(values = [0.5], shape = [1])
%most = pd_builtin.constant(values = [0.75], shape = [1])
%rates = pd_builtin.constant(values = [0.25, 0.5], shape = [2])
%bounds = pd_builtin.constant(values = [0.2, 0.28], shape = [2])
%etas = pd_builtin.constant(values = [0.5, 1.2], shape = [2])
%rho = pd_builtin.constant(values = [9, 9], shape = [2])
%pow = pd_builtin.constant(values = [0.8, 0.8], shape = [2])

%adagrad:3 = pd_op.adagrad_(%w, %g, %v, %rate, epsilon = 0.5)
check.expect_close(%adagrad#0, values = [2.783695, 4.196509], shape = [2])
check.expect_close(%adagrad#1, values = [17, 11], shape = [2])

%adamax:4 = pd_op.adamax_(%w, %g, %rate, %m, %v, %half, beta1 = 0.5, beta2 = 0.75, epsilon = 2.0)
check.expect_close(%adamax#0, values = [2.71875, 4.232143], shape = [2])
check.expect_close(%adamax#1, values = [2.25, -1.625], shape = [2])
check.expect_close(%adamax#2, values = [4, 3.5], shape = [2])

%asgd:4 = pd_op.asgd_(%w, %g, %rate, %v, %m, %half)
check.expect_close(%asgd#0, values = [0.75, 4.375], shape = [2])
check.expect_close(%asgd#1, values = [4.5, -0.75], shape = [2])
check.expect_close(%asgd#2, values = [4, -3], shape = [2])

%lamb:6 = pd_op.lamb_(%w, %g, %rate, %m, %v, %half, %most, weight_decay = 0.1, beta1 = 0.5, beta2 = 0.75, epsilon = 0.01, always_adapt = false)
check.expect_close(%lamb#0, values = [1.812456, 4.390178], shape = [2])
check.expect_close(%lamb#1, values = [2.25, -1.625], shape = [2])
check.expect_close(%lamb#2, values = [4.75, 3.75], shape = [2])
check.expect_close(%lamb#3, values = [0.25], shape = [1])
check.expect_close(%lamb#4, values = [0.5625], shape = [1])

%unscaled:6 = pd_op.lamb_(%w, %g, %rate, %m, %v, %half, %most, weight_decay = 0.0, beta1 = 0.5, beta2 = 0.75, epsilon = 0.01, always_adapt = false)
check.expect_close(%unscaled#0, values = [2.742498, 4.209246], shape = [2])
check.expect_close(%unscaled#1, values = [2.25, -1.625], shape = [2])
check.expect_close(%unscaled#2, values = [4.75, 3.75], shape = [2])
check.expect_close(%unscaled#3, values = [0.25], shape = [1])
check.expect_close(%unscaled#4, values = [0.5625], shape = [1])

%rmsprop:5 = pd_op.rmsprop_(%w, %v, %g, %m, %rate, mean_grad = %m, epsilon = 0.01, decay = 0.75, momentum = 0.5, centered = true)
check.expect_close(%rmsprop#0, values = [2.159654, 4.566858], shape = [2])
check.expect_close(%rmsprop#1, values = [0.8403456, -0.5668578], shape = [2])
check.expect_close(%rmsprop#2, values = [4.75, 3.75], shape = [2])
check.expect_close(%rmsprop#3, values = [1.375, -0.9375], shape = [2])

%rprop:4 = pd_op.rprop_(%w, %g, %v, %rates, %bounds, %etas)
check.expect_close(%rprop#0, values = [2.72, 4], shape = [2])
check.expect_close(%rprop#1, values = [4, 0], shape = [2])
check.expect_close(%rprop#2, values = [0.28, 0.25], shape = [2])

%nadam:7 = pd_op.nadam_(%w, %g, %rate, %pow, %pow, %pow, %m, %v, beta1 = 0.5, beta2 = 0.75, epsilon = 0.01, momentum_decay = 0.5)
check.expect_close(%nadam#0, values = [2.681994, 4.266779], shape = [2])
check.expect_close(%nadam#1, values = [0.768, 0.768], shape = [2])
check.expect_close(%nadam#2, values = [0.6, 0.6], shape = [2])
check.expect_close(%nadam#3, values = [0.2247288, 0.2247288], shape = [2])
check.expect_close(%nadam#4, values = [2.25, -1.625], shape = [2])
check.expect_close(%nadam#5, values = [4.75, 3.75], shape = [2])

%radam:7 = pd_op.radam_(%w, %g, %rate, %pow, %pow, %rho, %m, %v, beta1 = 0.5, beta2 = 0.9, epsilon = 0.01)
check.expect_close(%radam#0, values = [2.0625, 4.677083], shape = [2])
check.expect_close(%radam#1, values = [0.4, 0.4], shape = [2])
check.expect_close(%radam#2, values = [0.72, 0.72], shape = [2])
check.expect_close(%radam#3, values = [8.357142, 8.357142], shape = [2])
check.expect_close(%radam#4, values = [2.25, -1.625], shape = [2])
check.expect_close(%radam#5, values = [2.5, 2.7], shape = [2])

%rectified:7 = pd_op.radam_(%w, %g, %rate, %pow, %pow, %pow, %m, %v, beta1 = 0.5, beta2 = 0.9, epsilon = 0.01)
check.expect_close(%rectified#0, values = [2.767678, 4.161492], shape = [2])
check.expect_close(%rectified#1, values = [0.4, 0.4], shape = [2])
check.expect_close(%rectified#2, values = [0.72, 0.72], shape = [2])
check.expect_close(%rectified#3, values = [3.085714, 3.085714], shape = [2])
check.expect_close(%rectified#4, values = [2.25, -1.625], shape = [2])
check.expect_close(%rectified#5, values = [2.5, 2.7], shape = [2])

// These are worked out from the formulas. Only the first of the two parameters decays.
%ws = pd_builtin.combine(%w, %w)
%gs = pd_builtin.combine(%g, %g)
%vs = pd_builtin.combine(%v, %v)
%shared = pd_builtin.combine(%rate)
%merged:3 = pd_op.merged_momentum_(%ws, %gs, %vs, %shared, mu = 0.5, regularization_method = ["l2_decay", ""], regularization_coeff = [1.0, 1.0])
%momentum:2 = pd_builtin.split(%merged#0)
check.expect_close(%momentum#0, values = [1.125, 3.5], shape = [2])
check.expect_close(%momentum#1, values = [1.875, 4.5], shape = [2])

// Both norms are 5, so the first rate is 0.25 * 0.5 * 5 / (5 + 5).
%all_lars:3 = pd_op.lars_momentum_(%ws, %gs, %vs, %shared, mu = 0.5, lars_coeff = 0.5, lars_weight_decay = [1.0, 0.0])
%lars:2 = pd_builtin.split(%all_lars#0)
check.expect_close(%lars#0, values = [2.0625, 2.9375], shape = [2])
check.expect_close(%lars#1, values = [1.5, 3.75], shape = [2])

// The third step fills a window of 3, whose sum moves to the third result.
%two = pd_op.full(shape = [1], value = 2, dtype = i64)
%average:6 = pd_op.average_accumulates_(%w, %v, %m, %g, %two, %two, %two, average_window = 1.0, min_average_window = 3)
check.expect_close(%average#0, values = [0, 0], shape = [2])
check.expect_close(%average#2, values = [4.5, 5.75], shape = [2])
check.expect_close(%average#4, values = [3], shape = [1], dtype = i64)
