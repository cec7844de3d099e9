// RUN: xpir-opt %s -p 'append-backward,append-optimizer,amp{level=O2}' | filecheck %s

// A placement changes no value: it takes the type that arrives, and hides no user from O2.
builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<mp = 2>} {
  %x = pd_op.data(name = "x", shape = [2, 2])
  %w = pd_builtin.parameter(parameter_name = "w") : tensor<2x2xf32>
  %gain = pd_builtin.parameter(parameter_name = "gain") : tensor<2xf32>
  %columns = pd_dist.shard_tensor(%w, placements = [S1])
  %copies = pd_dist.shard_tensor(%gain, placements = [R])
  %h = pd_op.matmul(%x, %columns)
  %y:3 = pd_op.layer_norm(%h, scale = %copies)
  pd_op.fetch(%y#0, name = "loss", col = 0)
}
// CHECK:     %columns = pd_dist.shard_tensor(%w, {{.*}}) : tensor<2x2xf16>
// CHECK:     %copies = pd_dist.shard_tensor(%gain, {{.*}}) : tensor<2xf32>
// CHECK:     pd_op.matmul_grad({{.*}}, %columns, {{.*}} tensor<2x2xf16>
// CHECK:     pd_op.sgd_(%w, {{.*}} multi_precision = true)
