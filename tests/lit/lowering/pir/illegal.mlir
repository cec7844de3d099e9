// RUN: not xpir-opt %s -p 'legalize{target=json paddle_version="3.0"}' 2>&1 | filecheck %s

// One error lists every op that neither a workaround nor a decomposition makes legal.
// CHECK: JSON for Paddle 3.0 cannot express these ops; choose a later Paddle, or another format:
%x = pd_op.data(name = "x", shape = [1, 2, 4, 4])
%a = pd_op.opaque(%x, op_name = "pd_op.moe_permute", format = "json") : tensor<4xf32>
%b = pd_op.opaque(%x, op_name = "pd_op.moe_permute", format = "json") : tensor<4xf32>
// CHECK-NEXT: illegal.mlir:6) and 1 more: it has no pd_op.moe_permute
%c = pd_op.opaque(%x, op_name = "pd_op.rms_norm", format = "json") : tensor<4xf32>
// CHECK-NEXT: illegal.mlir:9): its pd_op.rms_norm has other operands, attributes or results
