// RUN: %roundtrip
// RUN: xpir-opt %s --print-debuginfo | filecheck %s

%x = pd_op.data(name = "图像/\22x\22", shape = [-1, 4, 8, 8]) loc("x = /网络/feed"("模型.py":3:0))
// CHECK: pd_op.data(name = "图像/\22x\22", shape = [-1, 4, 8, 8]) : tensor<?x4x8x8xf32> loc("x = /

// Defaults are left out, floats are as short as they can be, and an op is placed at its line.
%a_1_2 = pd_op.hardsigmoid(%x, offset = 0.5, slope = 0.16666667)
%a = pd_op.full(shape = [], value = 9007199254740993, dtype = i64)
%a_1 = pd_builtin.constant(values = [nan, inf, -inf, -0.0, 1.0e-30], shape = [5], dtype = f64)
// CHECK: pd_op.hardsigmoid(%x, slope = 0.16666667) : tensor<?x4x8x8xf32> loc("{{.*}}round_trip.mlir":8:0)
// CHECK: pd_op.full(shape = [], value = 9007199254740993, dtype = i64) : tensor<i64>
// CHECK: values = [nan, inf, -inf, -0.0, 1.0e-30]

// Optional operands go by name, and sizes are followed through shape arithmetic.
%sizes = pd_op.shape(%x)
%from = pd_op.full_int_array(value = [2])
%to = pd_op.full_int_array(value = [4])
%image = pd_op.slice(%sizes, %from, %to, axes = [0])
%any = pd_op.data(name = "any", shape = [1, 1, -1, -1])
%resized = pd_op.nearest_interp(%any, out_size = %image)
// CHECK: pd_op.nearest_interp(%any, out_size = %image) : tensor<1x1x8x8xf32>

%generic = "pd_op.softmax"(%x) <{axis = 1 : i32}> : (tensor<?x4x8x8xf32>) -> tensor<?x4x8x8xf32>
// CHECK: %generic = pd_op.softmax(%x, axis = 1) : tensor<?x4x8x8xf32>
