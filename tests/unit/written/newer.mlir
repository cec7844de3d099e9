// Ops that Paddle 3.0 and 2.6 lack, or whose attributes are narrower there.
%x = pd_op.data(name = "x", shape = [-1, 3])
%image = pd_op.data(name = "image", shape = [1, 1, 2, 50])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2x3xf32>
%b = pd_builtin.parameter(parameter_name = "b") : tensor<2xf32>
%linear = pd_op.linear_v2(%x, %w, %b, transpose_weight = true)
%spread = pd_op.std(%x, axis = [0])
%mask = pd_builtin.constant(values = [1, 0, 1], shape = [3], dtype = i1)
%nine = pd_op.full(shape = [], value = 9.0)
%masked = pd_op.masked_fill(%x, %mask, %nine)
%leaky = pd_op.leaky_relu(%x, negative_slope = 0.1)
// 50 * 2.3 is 114 in float64, and 115 in float32.
%wide = pd_op.bilinear_interp(%image, scale = [1.0, 2.3], align_corners = true)
pd_op.fetch(%linear, name = "linear", col = 0)
pd_op.fetch(%spread, name = "spread", col = 1)
pd_op.fetch(%masked, name = "masked", col = 2)
pd_op.fetch(%leaky, name = "leaky", col = 3)
pd_op.fetch(%wide, name = "wide", col = 4)
