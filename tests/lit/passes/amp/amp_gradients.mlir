// RUN: xpir-opt %s -p 'append-backward{wrt=w},amp{level=O1 loss_scale=1 dynamic=false}' | filecheck %s --check-prefixes CHECK,O1
// RUN: xpir-opt %s -p 'append-backward{wrt=w},amp{level=OD loss_scale=1 dynamic=false}' | filecheck %s --check-prefixes CHECK,OD

%x = pd_op.data(name = "x", shape = [2, 2])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2x2xf32>
%h = pd_op.matmul(%x, %w)
%relu = pd_op.relu(%h)
%users = pd_op.cast(%relu, dtype = f64)
%back = pd_op.cast(%users, dtype = f32)
%exact = pd_op.matmul(%back, %back) {amp = {enable = false}}
%all = pd_op.full_int_array(value = [])
%loss = pd_op.mean(%exact, %all)
pd_op.fetch(%loss, name = "loss", col = 0)

// Fed data keeps its type, and so do the user's casts.
// CHECK:      %x = pd_op.data(name = "x", shape = [2, 2]) : tensor<2x2xf32>
// CHECK:      %[[X:.*]] = pd_op.cast(%x, dtype = f16)
// CHECK-NEXT: %[[W:.*]] = pd_op.cast(%w, dtype = f16)
// CHECK-NEXT: %h = pd_op.matmul(%[[X]], %[[W]]) : tensor<2x2xf16>
// O1:         %relu = pd_op.relu(%h) : tensor<2x2xf16>
// OD:         %relu = pd_op.relu({{.*}}) : tensor<2x2xf32>
// CHECK-NEXT: %users = pd_op.cast(%relu, dtype = f64)

// A gradient op has the options and the precision of its forward op, and shares its casts.
// CHECK:      pd_op.matmul_grad(%back, %back, {{.*}}) {amp = {enable = false}} : tensor<2x2xf32>, tensor<2x2xf32>
// CHECK:      pd_op.cast({{.*}}, dtype = f64)
// O1:         pd_op.relu_grad(%relu, {{.*}}) : tensor<2x2xf16>
// OD:         pd_op.relu_grad(%relu, {{.*}}) : tensor<2x2xf32>
// CHECK:      pd_op.matmul_grad(%[[X]], %[[W]], {{.*}} tensor<2x2xf16>
// CHECK-NEXT: %[[GRAD:.*]] = pd_op.cast({{.*}}, dtype = f32)
// CHECK-NEXT: pd_op.fetch(%[[GRAD]], {{.*}}col = 1)
