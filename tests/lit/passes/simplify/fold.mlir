// RUN: xpir-opt %s -p fold-constants | filecheck %s
// RUN: xpir-opt %s -p fold-into-conv | filecheck %s --check-prefix CONV

%x = pd_op.data(name = "x", shape = [-1, 1, 4, 6])
%first = pd_op.full_int_array(value = [2])
%end = pd_op.full_int_array(value = [4])
%shape = pd_op.shape64(%x)
%image = pd_op.slice(%shape, %first, %end, axes = [0])
%area = pd_op.multiply(%image, %image)
pd_op.fetch(%area, name = "area", col = 0)
pd_op.fetch(%shape, name = "shape", col = 1)

%filter = pd_builtin.constant(values = [2.0, 6.0], shape = [2, 1, 1, 1])
%mean = pd_builtin.constant(values = [1.0, -4.0], shape = [2])
%variance = pd_builtin.constant(values = [4.0, 16.0], shape = [2])
%conv = pd_op.conv2d(%x, %filter)
%norm:6 = pd_op.batch_norm(%conv, %mean, %variance, is_test = true, epsilon = 0.0)
pd_op.fetch(%norm#0, name = "norm", col = 2)

// Static sizes fold although the batch size is dynamic.
// CHECK:      %shape = pd_op.shape64(%x)
// CHECK-NEXT: %area = pd_op.full_int_array(value = [16, 36])
// CHECK:      pd_op.batch_norm

// CONV:      %[[FILTER:.*]] = pd_builtin.constant(values = [1.0, 1.5], shape = [2, 1, 1, 1])
// CONV-NEXT: %[[CONV:.*]] = pd_op.conv2d(%x, %[[FILTER]])
// CONV-NEXT: %[[BIAS:.*]] = pd_builtin.constant(values = [-0.5, 1.0], shape = [1, 2, 1, 1])
// CONV-NEXT: %[[OUT:.*]] = pd_op.add(%[[CONV]], %[[BIAS]])
// CONV-NEXT: pd_op.fetch(%[[OUT]], name = "norm"
