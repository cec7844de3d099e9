// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 3, 2, 6], shape = [1, 2, 1, 2])
%mean = pd_builtin.constant(values = [1, 2], shape = [2])
%variance = pd_builtin.constant(values = [4, 16], shape = [2])
%scale = pd_builtin.constant(values = [2, -1], shape = [2])
%bias = pd_builtin.constant(values = [0, 10], shape = [2])

%frozen, %m0, %v0, %sm0, %sv0, %r0 = pd_op.batch_norm(%x, %mean, %variance, scale = %scale, bias = %bias, is_test = true, epsilon = 0.0)
%trained, %new_mean, %new_variance, %sm1, %sv1, %r1 = pd_op.batch_norm(%x, %mean, %variance, scale = %scale, bias = %bias, momentum = 0.5, epsilon = 0.0)
%synced, %m2, %v2, %sm2, %sv2, %r2 = pd_op.sync_batch_norm(%x, %mean, %variance, scale = %scale, bias = %bias, epsilon = 0.0)
%layer, %row_means, %row_variances = pd_op.layer_norm(%x, scale = %scale, bias = %bias, begin_norm_axis = 3, epsilon = 0.0)
%group, %group_mean, %group_variance = pd_op.group_norm(%x, groups = 1, epsilon = 0.5)
%instance, %means, %inverse_deviations = pd_op.instance_norm(%x, scale = %scale, bias = %bias, epsilon = 0.0)

%affine = pd_op.affine_channel(%x, %scale, %bias, data_layout = "NCHW")
%any_layout = pd_op.affine_channel(%x, %scale, %bias)
%local, %mid = pd_op.lrn(%x, n = 3, k = 5.0, alpha = 1.0, beta = 1.0)

pd_op.fetch(%frozen, name = "frozen", col = 0)
pd_op.fetch(%trained, name = "trained", col = 1)
pd_op.fetch(%new_mean, name = "new_mean", col = 2)
pd_op.fetch(%new_variance, name = "new_variance", col = 3)
pd_op.fetch(%synced, name = "synced", col = 4)
pd_op.fetch(%layer, name = "layer", col = 5)
pd_op.fetch(%row_variances, name = "row_variances", col = 6)
pd_op.fetch(%group, name = "group", col = 7)
pd_op.fetch(%group_variance, name = "group_variance", col = 8)
pd_op.fetch(%instance, name = "instance", col = 9)
pd_op.fetch(%inverse_deviations, name = "inverse_deviations", col = 10)
pd_op.fetch(%affine, name = "affine", col = 11)
pd_op.fetch(%any_layout, name = "any_layout", col = 12)
pd_op.fetch(%local, name = "local", col = 13)
pd_op.fetch(%mid, name = "mid", col = 14)
// CHECK{LITERAL}: frozen: float32[1, 2, 1, 2] = [[[[0, 2]], [[10, 9]]]]
// CHECK-NEXT{LITERAL}: trained: float32[1, 2, 1, 2] = [[[[-2, 2]], [[11, 9]]]]
// CHECK-NEXT{LITERAL}: new_mean: float32[2] = [1.5, 3]
// CHECK-NEXT{LITERAL}: new_variance: float32[2] = [2.5, 10]
// CHECK-NEXT{LITERAL}: synced: float32[1, 2, 1, 2] = [[[[-2, 2]], [[11, 9]]]]
// CHECK-NEXT{LITERAL}: layer: float32[1, 2, 1, 2] = [[[[-2, 9]], [[-2, 9]]]]
// CHECK-NEXT{LITERAL}: row_variances: float32[1, 2, 1] = [[[1], [4]]]
// CHECK-NEXT{LITERAL}: group: float32[1, 2, 1, 2] = [[[[-1, 0]], [[-0.5, 1.5]]]]
// CHECK-NEXT{LITERAL}: group_variance: float32[1, 1] = [[3.5]]
// CHECK-NEXT{LITERAL}: instance: float32[1, 2, 1, 2] = [[[[-2, 2]], [[11, 9]]]]
// CHECK-NEXT{LITERAL}: inverse_deviations: float32[2] = [1, 0.5]
// CHECK-NEXT{LITERAL}: affine: float32[1, 2, 1, 2] = [[[[2, 6]], [[8, 4]]]]
// CHECK-NEXT{LITERAL}: any_layout: float32[1, 2, 1, 2] = [[[[2, 7]], [[4, 4]]]]
// CHECK-NEXT{LITERAL}: local: float32[1, 2, 1, 2] = [[[[0.1, 0.06]], [[0.2, 0.12]]]]
// CHECK-NEXT{LITERAL}: mid: float32[1, 2, 1, 2] = [[[[10, 50]], [[10, 50]]]]
