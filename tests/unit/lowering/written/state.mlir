// Paddle's optimizers and batch norm overwrite their operands, whose old values are still needed.
%x = pd_op.data(name = "x", shape = [-1, 3])
%g = pd_op.data(name = "g", shape = [3])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<3xf32>
%frozen = pd_builtin.parameter(parameter_name = "frozen") : tensor<3xf32>
%plain = pd_builtin.parameter(parameter_name = "plain") : tensor<3xf32>
%a = pd_builtin.parameter(parameter_name = "a") : tensor<3xf32>
%b = pd_builtin.parameter(parameter_name = "b") : tensor<3xf32>
%mean = pd_builtin.parameter(parameter_name = "mean") : tensor<3xf32>
%variance = pd_builtin.parameter(parameter_name = "variance") : tensor<3xf32>
%rate = pd_op.full(shape = [1], value = 0.5)
%new, %m0 = pd_op.sgd_(%w, %rate, %g)
%step = pd_op.subtract(%new, %w)
%tried, %m1 = pd_op.sgd_(%frozen, %rate, %g)
%next, %m2 = pd_op.sgd_(%plain, %rate, %g)
%fed, %m3 = pd_op.sgd_(%g, %rate, %g)
%y, %mean1, %variance1, %s0, %s1, %r = pd_op.batch_norm(%x, %mean, %variance, scale = %a, bias = %b)
pd_builtin.set_parameter(%new, parameter_name = "w")
pd_builtin.set_parameter(%next, parameter_name = "plain")
pd_builtin.set_parameter(%mean1, parameter_name = "mean")
pd_builtin.set_parameter(%a, parameter_name = "b")
pd_builtin.set_parameter(%b, parameter_name = "a")
pd_op.fetch(%step, name = "step", col = 0)
pd_op.fetch(%new, name = "w", col = 1)
pd_op.fetch(%tried, name = "tried", col = 2)
pd_op.fetch(%next, name = "next", col = 3)
pd_op.fetch(%fed, name = "fed", col = 4)
pd_op.fetch(%y, name = "y", col = 5)
pd_op.fetch(%mean, name = "old_mean", col = 6)
pd_op.fetch(%variance1, name = "new_variance", col = 7)
pd_op.fetch(%a, name = "old_a", col = 8)
