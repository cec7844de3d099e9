// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [-2, -0.5, 0, 1.5], shape = [4])
%wide = pd_builtin.constant(values = [-4, 1, 7], shape = [3])
%image = pd_builtin.constant(values = [1, -2, -3, 4, -5, -6, 7, 8], shape = [1, 4, 1, 2])
%slopes = pd_builtin.constant(values = [0.5, 0.25, 2, 3], shape = [4])

%relu = pd_op.relu(%x)
pd_op.fetch(%relu, name = "relu", col = 0)
// CHECK:      relu: float32[4] = [0, 0, 0, 1.5]
%sigmoid = pd_op.sigmoid(%x)
pd_op.fetch(%sigmoid, name = "sigmoid", col = 1)
// CHECK-NEXT: sigmoid: float32[4] = [0.119203, 0.377541, 0.5, 0.81757{{[0-9]*}}]
%tanh = pd_op.tanh(%x)
pd_op.fetch(%tanh, name = "tanh", col = 2)
// CHECK-NEXT: tanh: float32[4] = [-0.96402{{[0-9]*}}, -0.462117, 0, 0.90514{{[0-9]*}}]
%silu = pd_op.silu(%x)
pd_op.fetch(%silu, name = "silu", col = 3)
// CHECK-NEXT: silu: float32[4] = [-0.238406, -0.18877, 0, 1.22636]
%swish = pd_op.swish(%x)
pd_op.fetch(%swish, name = "swish", col = 4)
// CHECK-NEXT: swish: float32[4] = [-0.238406, -0.18877, 0, 1.22636]
%gelu = pd_op.gelu(%x)
pd_op.fetch(%gelu, name = "gelu", col = 5)
// CHECK-NEXT: gelu: float32[4] = [-0.0455003, -0.154269, 0, 1.39979]
%elu = pd_op.elu(%x)
pd_op.fetch(%elu, name = "elu", col = 6)
// CHECK-NEXT: elu: float32[4] = [-0.86466{{[0-9]*}}, -0.393469, 0, 1.5]
%selu = pd_op.selu(%x)
pd_op.fetch(%selu, name = "selu", col = 7)
// CHECK-NEXT: selu: float32[4] = [-1.52017, -0.691758, 0, 1.57605]
%softplus = pd_op.softplus(%x)
pd_op.fetch(%softplus, name = "softplus", col = 8)
// CHECK-NEXT: softplus: float32[4] = [0.126928, 0.474077, 0.693147, 1.70141]
%mish = pd_op.mish(%x)
pd_op.fetch(%mish, name = "mish", col = 9)
// CHECK-NEXT: mish: float32[4] = [-0.25250{{[0-9]*}}, -0.220744, 0, 1.40338]
%logsigmoid = pd_op.logsigmoid(%x)
pd_op.fetch(%logsigmoid, name = "logsigmoid", col = 10)
// CHECK-NEXT: logsigmoid: float32[4] = [-2.12693, -0.974077, -0.693147, -0.201413]
%softsign = pd_op.softsign(%x)
pd_op.fetch(%softsign, name = "softsign", col = 11)
// CHECK-NEXT: softsign: float32[4] = [-0.66666{{[0-9]*}}, -0.333333, 0, 0.6]
%stanh = pd_op.stanh(%x)
pd_op.fetch(%stanh, name = "stanh", col = 12)
// CHECK-NEXT: stanh: float32[4] = [-1.4957, -0.55424{{[0-9]*}}, 0, 1.31041]
%tanh_shrink = pd_op.tanh_shrink(%x)
pd_op.fetch(%tanh_shrink, name = "tanh_shrink", col = 13)
// CHECK-NEXT: tanh_shrink: float32[4] = [-1.03597, -0.0378828, 0, 0.594852]
%softmax = pd_op.softmax(%x)
pd_op.fetch(%softmax, name = "softmax", col = 14)
// CHECK-NEXT: softmax: float32[4] = [0.021745{{[0-9]*}}, 0.097457{{[0-9]*}}, 0.16068, 0.720117]
%log_softmax = pd_op.log_softmax(%x)
pd_op.fetch(%log_softmax, name = "log_softmax", col = 15)
// CHECK-NEXT: log_softmax: float32[4] = [-3.82834, -2.32834, -1.82834, -0.328341]
%relu6 = pd_op.relu6(%wide)
pd_op.fetch(%relu6, name = "relu6", col = 16)
// CHECK-NEXT: relu6: float32[3] = [0, 1, 6]
%hardswish = pd_op.hardswish(%wide)
pd_op.fetch(%hardswish, name = "hardswish", col = 17)
// CHECK-NEXT: hardswish: float32[3] = [-0, 0.66666{{[0-9]*}}, 7]
%hardsigmoid = pd_op.hardsigmoid(%wide)
pd_op.fetch(%hardsigmoid, name = "hardsigmoid", col = 18)
// CHECK-NEXT: hardsigmoid: float32[3] = [0, 0.7, 1]
%gelu_tanh = pd_op.gelu(%x, approximate = true)
pd_op.fetch(%gelu_tanh, name = "gelu_tanh", col = 19)
// CHECK-NEXT: gelu_tanh: float32[4] = [-0.045402{{[0-9]*}}, -0.154286, 0, 1.39957]
%leaky_relu = pd_op.leaky_relu(%x, negative_slope = 0.25)
pd_op.fetch(%leaky_relu, name = "leaky_relu", col = 20)
// CHECK-NEXT: leaky_relu: float32[4] = [-0.5, -0.125, 0, 1.5]
%celu = pd_op.celu(%x, alpha = 2)
pd_op.fetch(%celu, name = "celu", col = 21)
// CHECK-NEXT: celu: float32[4] = [-1.26424, -0.44239{{[0-9]*}}, 0, 1.5]
%linear_above = pd_op.softplus(%x, beta = 2, threshold = 1)
pd_op.fetch(%linear_above, name = "linear_above", col = 22)
// CHECK-NEXT: linear_above: float32[4] = [0.0090749{{[0-9]*}}, 0.156631, 0.34657{{[0-9]*}}, 1.5]
%soft_relu = pd_op.soft_relu(%wide, threshold = 2)
pd_op.fetch(%soft_relu, name = "soft_relu", col = 23)
// CHECK-NEXT: soft_relu: float32[3] = [0.126928, 1.31326, 2.12693]
%hardtanh = pd_op.hardtanh(%x, t_min = -1, t_max = 1)
pd_op.fetch(%hardtanh, name = "hardtanh", col = 24)
// CHECK-NEXT: hardtanh: float32[4] = [-1, -0.5, 0, 1]
%softshrink = pd_op.softshrink(%x, threshold = 1)
pd_op.fetch(%softshrink, name = "softshrink", col = 25)
// CHECK-NEXT: softshrink: float32[4] = [-1, 0, 0, 0.5]
%hardshrink = pd_op.hardshrink(%x, threshold = 1)
pd_op.fetch(%hardshrink, name = "hardshrink", col = 26)
// CHECK-NEXT: hardshrink: float32[4] = [-2, 0, 0, 1.5]
%thresholded_relu = pd_op.thresholded_relu(%x, value = 9)
pd_op.fetch(%thresholded_relu, name = "thresholded_relu", col = 27)
// CHECK-NEXT: thresholded_relu: float32[4] = [9, 9, 9, 1.5]
%prelu = pd_op.prelu(%image, %slopes, mode = "channel")
pd_op.fetch(%prelu, name = "prelu", col = 28)
// CHECK-NEXT{LITERAL}: prelu: float32[1, 4, 1, 2] = [[[[1, -1]], [[-0.75, 4]], [[-10, -12]], [[7, 8]]]]
%maxout = pd_op.maxout(%image, groups = 2)
pd_op.fetch(%maxout, name = "maxout", col = 29)
// CHECK-NEXT{LITERAL}: maxout: float32[1, 2, 1, 2] = [[[[1, 4]], [[7, 8]]]]
%swiglu = pd_op.swiglu(%x)
pd_op.fetch(%swiglu, name = "swiglu", col = 30)
// CHECK-NEXT: swiglu: float32[2] = [-0, -0.28315{{[0-9]*}}]
