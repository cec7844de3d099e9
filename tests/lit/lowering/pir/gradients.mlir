// RUN: xpir-opt %s -p 'legalize{target=json}' | filecheck %s --check-prefixes=CHECK,NEW
// RUN: xpir-opt %s -p 'legalize{target=json paddle_version="3.0"}' | filecheck %s --check-prefixes=CHECK,OLD

%x = pd_op.data(name = "x", shape = [1, 4, 5, 2])
%label = pd_op.data(name = "label", shape = [1, 4, 5, 1], dtype = i64)
%loss = pd_op.data(name = "loss", shape = [1, 4, 5, 1])

// A gradient op stays only in the forms that Paddle's kernel gets right.
%hard = pd_op.cross_entropy_with_softmax_grad(%label, %x, %loss)
// CHECK:     %hard = pd_op.cross_entropy_with_softmax_grad(
// CHECK-NOT: {{(softmax|relu)_grad}}
%soft = pd_op.cross_entropy_with_softmax_grad(%x, %x, %loss, soft_label = true)
%relu = pd_op.soft_relu_grad(%x, %x, %x)

%filter = pd_op.data(name = "filter", shape = [2, 2, 3, 3])
%none = pd_op.full_int_array(value = [])
%dx, %dfilter = pd_op.conv2d_transpose_grad(%x, %filter, %x, %none, padding_algorithm = "SAME", data_format = "NHWC")
// NEW: %dx, %dfilter = pd_op.conv2d_transpose_grad(%{{.*}}, %filter, %x,
// OLD: pd_op.conv2d_transpose_grad({{.*}} padding_algorithm = "SAME") : tensor<1x2x4x5xf32>
// OLD: %dx = pd_op.transpose(

// One value is not both the gradient and an operand that is read only for its shape.
%summed, %same = pd_op.add_grad(%loss, %dx, %dx)
// CHECK:      %[[COPY:.*]] = pd_op.assign(%dx)
// CHECK-NEXT: pd_op.add_grad(%loss, %[[COPY]], %dx)

pd_op.fetch(%hard, name = "hard", col = 0)
pd_op.fetch(%soft, name = "soft", col = 1)
pd_op.fetch(%relu, name = "relu", col = 2)
pd_op.fetch(%dx, name = "dx", col = 3)
pd_op.fetch(%dfilter, name = "dfilter", col = 4)
pd_op.fetch(%summed, name = "summed", col = 5)
