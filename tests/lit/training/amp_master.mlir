// RUN: xpir-opt %s -p 'append-backward,append-optimizer,amp{level=O2 dtype=bfloat16}' \
// RUN:   | filecheck %s --check-prefixes CHECK,LOW --implicit-check-not scal --implicit-check-not finite
// RUN: xpir-opt %s -p 'append-backward,append-optimizer,amp{level=O2 dtype=bfloat16 master_grad=true}' \
// RUN:   | filecheck %s --check-prefixes CHECK,MASTER

// With bfloat16 nothing is scaled or checked.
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
// CHECK:     pd_op.matmul_grad(%x{{.*}}
