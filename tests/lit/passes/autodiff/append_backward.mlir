// RUN: xpir-opt %s --split-input-file -p append-backward | filecheck %s

// The seed and each trainable parameter's gradient are named, and no fetch is added.
// What nothing needs is `none`, and a gradient op keeps the options of its forward op.
%x = pd_op.data(name = "x", shape = [-1, 3])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<3x2xf32>
%frozen = pd_builtin.parameter(parameter_name = "frozen", trainable = false) : tensor<2xf32>
%unused = pd_builtin.parameter(parameter_name = "unused") : tensor<2xf32>
%y = pd_op.matmul(%x, %w) {amp = {enable = false}}
%z = pd_op.add(%y, %frozen)
pd_op.fetch(%z, name = "loss", col = 0)
// CHECK:      pd_op.fetch
// CHECK-NEXT: pd_op.full(shape = [1], value = 1.0)
// CHECK-NEXT: %[[SEED:.*]] = pd_op.full_like(%z,
// CHECK-NEXT: %[[DY:[^,]*]], {{.*}} = pd_op.add_grad(%y, %frozen, %[[SEED]]) : tensor<?x2xf32>, none
// CHECK-NEXT: %w_grad = pd_op.matmul_grad(%x, %w, %[[DY]]) {amp = {enable = false}} : none, tensor<3x2xf32>
// CHECK-NEXT: pd_builtin.shadow_output(%[[SEED]], output_name = "loss@GRAD")
// CHECK-NEXT: pd_builtin.shadow_output(%w_grad, output_name = "w@GRAD")
// CHECK-NEXT: }

// -----
// The terms of a value that is used several times are summed once.
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
%square = pd_op.multiply(%w, %w)
%y = pd_op.add(%square, %w)
pd_op.fetch(%y, name = "loss", col = 0)
// CHECK:      %{{.*}}, %[[A:.*]] = pd_op.add_grad
// CHECK-NEXT: %[[B:.*]], %[[C:.*]] = pd_op.multiply_grad(%w, %w,
// CHECK-NEXT: %[[TERMS:.*]] = pd_builtin.combine(%[[A]], %[[B]], %[[C]])
// CHECK-NEXT: %w_grad = pd_op.add_n(%[[TERMS]])

// -----
// Nothing flows through `stop_gradient`, a detached value, an integer or a shape.
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
%one = pd_op.full(shape = [1], value = 1.0)
%stopped = pd_op.sin(%w) {stop_gradient}
%detached = pd_op.share_data(%w)
%whole = pd_op.cast(%w, dtype = i32)
%again = pd_op.cast(%whole, dtype = f32)
%ones = pd_op.full_like(%w, %one)
%live = pd_op.exp(%w)
%all = pd_builtin.combine(%stopped, %detached, %again, %ones, %live)
%y = pd_op.add_n(%all)
pd_op.fetch(%y, name = "loss", col = 0)
// CHECK:      %[[SEED:.*]] = pd_op.full_like(%y,
// CHECK-NEXT: %w_grad = pd_op.exp_grad(%live, %[[SEED]])
// CHECK-NEXT: pd_builtin.shadow_output

// -----
// As in Paddle, some gradients are ordinary ops; a part that is not used gets zeros.
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
%axis = pd_op.full(shape = [1], value = 0, dtype = i32)
%two = pd_op.full(shape = [1], value = 2.0)
%wide = pd_op.cast(%w, dtype = f64)
%halves = pd_op.split_with_num(%wide, %axis, num = 2)
%first = pd_builtin.slice(%halves, index = 0)
%y = pd_op.scale(%first, %two, bias = 5.0)
pd_op.fetch(%y, name = "loss", col = 0)
// CHECK:      pd_op.fetch
// CHECK:      %[[G:.*]] = pd_op.scale(%{{.*}}, %two) : tensor<1xf64>
// CHECK:      %[[ZEROS:.*]] = pd_op.full_like
// CHECK-NEXT: pd_builtin.combine(%[[G]], %[[ZEROS]])
// CHECK-NEXT: %[[JOINED:.*]] = pd_op.concat
// CHECK-NEXT: %w_grad = pd_op.cast(%[[JOINED]], dtype = f32)
