// RUN: %roundtrip
// RUN: xpir-run %s
// The expected values are those of Paddle 3.3.1 on a CPU.

%w = pd_builtin.constant(values = [3, 4, 0.3, -0.4, -6, 8], shape = [3, 2])
%u = pd_builtin.constant(values = [1, 0, 1], shape = [3])
%v = pd_builtin.constant(values = [1, 1], shape = [2])

%rows = pd_op.renorm(%w, p = 2.0, axis = 0, max_norm = 1.0)
check.expect_close(%rows, values = [0.6, 0.8, 0.3, -0.4, -0.6, 0.8], shape = [3, 2])
%columns = pd_op.renorm(%w, p = 1.0, axis = -1, max_norm = 10.0)
check.expect_close(%columns, values = [3, 3.22581, 0.3, -0.322581, -6, 6.45161], shape = [3, 2])
%spectral = pd_op.spectral_norm(%w, %u, %v, power_iters = 2)
check.expect_close(%spectral, values = [0.296504, 0.395338, 0.0296504, -0.0395338, -0.593008, 0.790677], shape = [3, 2])
%across = pd_op.spectral_norm(%w, %v, %u, dim = 1)
check.expect_close(%across, values = [0.485989, 0.647985, 0.0485989, -0.0647985, -0.971978, 1.29597], shape = [3, 2])
%leaky, %slopes = pd_op.rrelu(%w, lower = 0.1, upper = 0.3, is_test = true)
check.expect_close(%leaky, values = [3, 4, 0.3, -0.08, -1.2, 8], shape = [3, 2])
