// RUN: xpir-opt %s -p 'legalize{target=json}' | filecheck %s

// These are forms that the predictor's oneDNN kernels reject, or compute wrongly.
%x = pd_op.data(name = "x", shape = [-1, 3, 4])
%one = pd_op.full(shape = [1], value = 1)
%padded = pd_op.pad(%x, %one, paddings = [0, 1, 0, 0, 2, 0])
// CHECK: pd_op.pad({{.*}} : tensor<?x3x6xf64>
// CHECK: %padded = pd_op.cast(

%normed, %mean, %variance = pd_op.layer_norm(%x, begin_norm_axis = 1)
// CHECK: pd_op.layer_norm({{.*}} : tensor<?x12xf32>
// CHECK: %normed = pd_op.reshape(

%sections = pd_op.full_int_array(value = [1, -1, 1])
%last = pd_op.full(shape = [1], value = 2, dtype = i32)
%columns = pd_op.split(%x, %sections, %last)
%a:3 = pd_builtin.split(%columns)
// CHECK: %[[STATED:.*]] = pd_op.full_int_array(value = [1, 2, 1]
// CHECK: %columns = pd_op.split(%x, %[[STATED]], %last)
%first = pd_op.full(shape = [1], value = 0, dtype = i32)
%rows = pd_op.split(%x, %sections, %first)
%b:3 = pd_builtin.split(%rows)
// CHECK: %[[COMPUTED:.*]] = pd_builtin.combine(
// CHECK: %rows = pd_op.split(%x, %[[COMPUTED]], %first)

pd_op.fetch(%padded, name = "padded", col = 0)
pd_op.fetch(%normed, name = "normed", col = 1)
pd_op.fetch(%a#2, name = "column", col = 2)
pd_op.fetch(%b#2, name = "row", col = 3)
