// RUN: xpir-opt %s -p 'append-backward,append-optimizer,amp{level=O2 dtype=bfloat16}' \
// RUN:   | filecheck %s --check-prefixes CHECK,LOW
// RUN: xpir-opt %s -p 'append-backward,append-optimizer,amp{level=O2 dtype=bfloat16 master_grad=true}' \
// RUN:   | filecheck %s --check-prefixes CHECK,MASTER

%x = pd_op.data(name = "x", shape = [2, 2])
%shared = pd_builtin.parameter(parameter_name = "shared") : tensor<2x2xf32>
%single = pd_builtin.parameter(parameter_name = "single") : tensor<2x2xf32>
%a = pd_op.matmul(%x, %shared)
%b = pd_op.matmul(%a, %shared)
%c = pd_op.matmul(%b, %single)
%all = pd_op.full_int_array(value = [])
%loss = pd_op.mean(%c, %all)
pd_op.fetch(%loss, name = "loss", col = 0)

// CHECK-DAG: %[[MASTER:.*]] = pd_builtin.parameter(parameter_name = "shared_fp32_master_0", trainable = false) : tensor<2x2xf32>
// CHECK-DAG: %shared = pd_builtin.parameter(parameter_name = "shared") : tensor<2x2xbf16>

// With bfloat16 nothing is scaled or checked.
// CHECK-NOT:   pd_op.scale
// CHECK:       %[[FIRST:[0-9]+]] = pd_op.matmul_grad(%a, %shared,
// CHECK-NEXT:  %[[SECOND:[0-9]+]] = pd_op.matmul_grad({{.*}}, %shared,

// Master gradients take one cast each, and are summed in float32.
// MASTER-NEXT: pd_op.cast(%[[FIRST]], dtype = f32)
// MASTER-NEXT: pd_op.cast(%[[SECOND]], dtype = f32)
// CHECK-NEXT:  pd_builtin.combine
// MASTER-NEXT: %shared_grad = pd_op.add_n({{.*}}) : tensor<2x2xf32>
// LOW-NEXT:    %shared_grad = pd_op.add_n({{.*}}) : tensor<2x2xbf16>
// CHECK-NEXT:  %[[LOW:.*]], %[[WIDE:.*]] = pd_op.sgd_(%shared, {{.*}}, %shared_grad, master_param = %[[MASTER]], multi_precision = true)
// MASTER-NEXT: pd_op.cast(%single_grad, dtype = f32)
// CHECK-NEXT:  pd_op.sgd_(%single,
// CHECK-NEXT:  set_parameter(%[[LOW]], parameter_name = "shared")
// CHECK:       set_parameter(%[[WIDE]], parameter_name = "shared_fp32_master_0")
