// RUN: xpir-opt %s -p channels-last | filecheck %s

%x = pd_op.data(name = "x", shape = [-1, 3, 8, 6])
%filter = pd_builtin.parameter(parameter_name = "filter") : tensor<3x3x1x1xf32>
%conv = pd_op.conv2d(%x, %filter)
%sum = pd_op.add(%conv, %x)
%relu = pd_op.relu(%sum)
%window = pd_op.full_int_array(value = [2, 2])
%pool = pd_op.pool2d(%relu, %window, strides = [2, 2], pooling_type = "max")
%softmax = pd_op.softmax(%pool, axis = 1)
pd_op.fetch(%softmax, name = "y", col = 0)

// CHECK:      %[[X:.*]] = pd_op.transpose(%x, perm = [0, 2, 3, 1]) : tensor<?x8x6x3xf32>
// CHECK-NEXT: %[[CONV:.*]] = pd_op.conv2d(%[[X]], %filter, data_format = "NHWC")
// CHECK-NEXT: %[[SUM:.*]] = pd_op.add(%[[CONV]], %[[X]])
// CHECK-NEXT: %[[RELU:.*]] = pd_op.relu(%[[SUM]])
// CHECK-NEXT: %window =
// CHECK-NEXT: %[[POOL:.*]] = pd_op.pool2d(%[[RELU]], %window, {{.*}}"NHWC"{{.*}} : tensor<?x4x3x3xf32>
// CHECK-NEXT: %[[BACK:.*]] = pd_op.transpose(%[[POOL]], perm = [0, 3, 1, 2])
// CHECK-NEXT: pd_op.softmax(%[[BACK]], axis = 1)
