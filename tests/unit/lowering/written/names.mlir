// Outputs that are inputs, parameters or each other, in an order of their own.
%x = pd_op.data(name = "x", shape = [-1, 3])
%unused = pd_op.data(name = "a", shape = [2], dtype = i64)
%w = pd_builtin.parameter(parameter_name = "w") : tensor<3xf32>
%b = pd_builtin.parameter(parameter_name = "B/b") : tensor<3xf32>
%idle = pd_builtin.parameter(parameter_name = "idle") : tensor<2xf32>
%product = pd_op.multiply(%x, %w)
%y = pd_op.subtract(%product, %b)
pd_op.fetch(%y, name = "y", col = 3)
pd_op.fetch(%y, name = "again", col = 1)
pd_op.fetch(%y, name = "y", col = 6)
pd_op.fetch(%x, name = "x", col = 0)
pd_op.fetch(%x, name = "multiply.tmp_0", col = 2)
pd_op.fetch(%w, name = "w", col = 4)
pd_op.fetch(%b, name = "bias", col = 5)
