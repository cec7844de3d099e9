// RUN: xpir-opt %s -p 'append-backward{wrt=w},recompute,cse' | filecheck %s
// RUN: xpir-opt %s -p 'append-backward{wrt=w},recompute,amp{dtype=bfloat16}' | filecheck %s --check-prefix AMP
// RUN: xpir-opt %s -p 'append-backward{wrt=w},recompute{scope=tail exclude=sine}' | filecheck %s --check-prefix SCOPE

%x = pd_op.data(name = "x", shape = [2, 2])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2x2xf32>
%p = pd_op.full(shape = [1], value = 0.5)
%h = pd_op.matmul(%x, %w) {recompute = "a"}
%dropped, %mask = pd_op.dropout(%h, %p) {recompute = "a"}
%kept = pd_op.sin(%dropped) {recompute = "a", exclude_from_recompute}
%end = pd_op.cos(%kept) {recompute = "a"}
%first = pd_op.sin(%end) loc("/tail/sine/")
%second = pd_op.cos(%first) loc("/tail/")
%third = pd_op.cos(%second) loc("/tail/")
%all = pd_op.full_int_array(value = [])
%loss = pd_op.mean(%third, %all)
pd_op.fetch(%loss, name = "loss", col = 0)

// What leaves the region is kept, and so is an excluded op's result. The rest is computed just
// before it is needed, dropout with the mask that it drew, and CSE leaves it so.
// CHECK:      pd_op.sin_grad(%end,
// CHECK-NEXT: pd_op.cos_grad(%kept,
// CHECK-NEXT: %[[H:.*]] = pd_op.matmul(%x, %w) {recomputed = "a"}
// CHECK-NEXT: %[[DROPPED:.*]] = pd_op.dropout_grad(%mask, %[[H]], %p) {recomputed = "a"}
// CHECK-NEXT: pd_op.sin_grad(%[[DROPPED]],

// A copy runs in the type of its original.
// AMP: pd_op.matmul({{.*}}) {recompute = "a"} : tensor<2x2xbf16>
// AMP: pd_op.matmul({{.*}}) {recomputed = "a"} : tensor<2x2xbf16>
// AMP: pd_op.dropout_grad({{.*}}) {recomputed = "a"} : tensor<2x2xbf16>

// SCOPE:      %[[SECOND:.*]] = pd_op.cos(%first) {recomputed = "/tail/"}
// SCOPE-NEXT: pd_op.cos_grad(%[[SECOND]],
// SCOPE-NEXT: pd_op.cos_grad(%first,
