// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 5, 2, 5, 4, 6, 7, 8, 3], shape = [1, 1, 3, 3])
%two = pd_op.full_int_array(value = [2, 2])

%max = pd_op.pool2d(%x, %two, pooling_type = "max")
%ceil = pd_op.pool2d(%x, %two, pooling_type = "avg", strides = [2, 2], ceil_mode = true)
%exclusive = pd_op.pool2d(%x, %two, pooling_type = "avg", strides = [2, 2], paddings = [1, 1])
%inclusive = pd_op.pool2d(%x, %two, pooling_type = "avg", strides = [2, 2], paddings = [1, 1], exclusive = false)
%adaptive = pd_op.pool2d(%x, %two, pooling_type = "avg", adaptive = true)
%global = pd_op.pool2d(%x, %two, pooling_type = "max", global_pooling = true, data_format = "NHWC")
%both = pd_op.pool2d(%x, %two, pooling_type = "avg", global_pooling = true, adaptive = true)

// Of equal maxima, the first is named.
%best, %places = pd_op.max_pool2d_with_index(%x, kernel_size = [2, 2])

%cube = pd_builtin.constant(values = [1, 8, 3, 4, 5, 6, 7, 2], shape = [1, 1, 2, 2, 2])
%mean3d = pd_op.pool3d(%cube, kernel_size = [2, 1, 2], pooling_type = "avg")
%best3d, %places3d = pd_op.max_pool3d_with_index(%cube, kernel_size = [1, 2, 1], adaptive = true)

pd_op.fetch(%max, name = "max", col = 0)
pd_op.fetch(%ceil, name = "ceil", col = 1)
pd_op.fetch(%exclusive, name = "exclusive", col = 2)
pd_op.fetch(%inclusive, name = "inclusive", col = 3)
pd_op.fetch(%adaptive, name = "adaptive", col = 4)
pd_op.fetch(%global, name = "global", col = 5)
pd_op.fetch(%both, name = "both", col = 6)
pd_op.fetch(%best, name = "best", col = 7)
pd_op.fetch(%places, name = "places", col = 8)
pd_op.fetch(%mean3d, name = "mean3d", col = 9)
pd_op.fetch(%best3d, name = "best3d", col = 10)
pd_op.fetch(%places3d, name = "places3d", col = 11)
// CHECK{LITERAL}: max: float32[1, 1, 2, 2] = [[[[5, 6], [8, 8]]]]
// CHECK-NEXT{LITERAL}: ceil: float32[1, 1, 2, 2] = [[[[3.75, 4], [7.5, 3]]]]
// CHECK-NEXT{LITERAL}: exclusive: float32[1, 1, 2, 2] = [[[[1, 3.5], [6, 5.25]]]]
// CHECK-NEXT{LITERAL}: inclusive: float32[1, 1, 2, 2] = [[[[0.25, 1.75], [3, 5.25]]]]
// CHECK-NEXT{LITERAL}: adaptive: float32[1, 1, 2, 2] = [[[[3.75, 4.25], [6, 5.25]]]]
// CHECK-NEXT{LITERAL}: global: float32[1, 1, 1, 3] = [[[[7, 8, 6]]]]
// CHECK-NEXT{LITERAL}: both: float32[1, 1, 3, 3] = [[[[1, 5, 2], [5, 4, 6], [7, 8, 3]]]]
// CHECK-NEXT{LITERAL}: best: float32[1, 1, 2, 2] = [[[[5, 6], [8, 8]]]]
// CHECK-NEXT{LITERAL}: places: int32[1, 1, 2, 2] = [[[[1, 5], [7, 7]]]]
// CHECK-NEXT{LITERAL}: mean3d: float32[1, 1, 1, 2, 1] = [[[[[5], [4]]]]]
// CHECK-NEXT{LITERAL}: best3d: float32[1, 1, 1, 2, 1] = [[[[[8], [7]]]]]
// CHECK-NEXT{LITERAL}: places3d: int32[1, 1, 1, 2, 1] = [[[[[1], [6]]]]]
