// RUN: xpir-opt %s --split-input-file -p shard > %t.mlir
// RUN: filecheck %s < %t.mlir
// RUN: xpir-opt %t.mlir --split-input-file | diff %t.mlir -

builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<mp = 2>} {
  %x = pd_op.data(name = "x", shape = [4, 4])
  %rows = pd_dist.shard_tensor(%x, placements = [S0])
  %columns = pd_dist.reshard(%rows, placements = [S1])
  %partial = pd_op.matmul(%columns, %rows)
  %scattered = pd_dist.reshard(%partial, placements = [S1])
  %relu = pd_op.relu(%scattered)
  %y = pd_op.softmax(%relu)
  pd_op.fetch(%y, name = "y", col = 0)
}
// CHECK: pd_dist.all_to_all({{.*}}, axis = "mp", dim = 0, to_dim = 1) : tensor<4x2xf32>
// CHECK: pd_dist.reduce_scatter(%partial, axis = "mp", dim = 1) : tensor<4x2xf32>
// CHECK: pd_dist.all_gather(%relu, axis = "mp", dim = 1) : tensor<4x4xf32>

// -----
// A table that is sharded by rows is not gathered.
builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<mp = 2>} {
  %ids = pd_op.data(name = "ids", shape = [3], dtype = i64)
  %whole = pd_builtin.parameter(parameter_name = "table") : tensor<100x4xf32>
  %table = pd_dist.shard_tensor(%whole, placements = [S0])
  %y = pd_op.embedding(%ids, %table)
  pd_op.fetch(%y, name = "y", col = 0)
}
// CHECK: pd_dist.take_shard
// CHECK: pd_dist.local_ids(%ids, {{.*}}, count = 100)
// CHECK: pd_dist.all_reduce({{.*}}) : tensor<3x4xf32>

// -----
// Training batch norm uses the whole batch, and dynamic sizes are checked not to broadcast.
builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 2>} {
  %whole = pd_op.data(name = "x", shape = [-1, 3])
  %other = pd_op.data(name = "other", shape = [-1, 3])
  %stat = pd_op.data(name = "stat", shape = [3])
  %x = pd_dist.shard_tensor(%whole, placements = [S0])
  %y:6 = pd_op.batch_norm(%x, %stat, %stat)
  %g:3 = pd_op.batch_norm_grad(%x, %y#3, %y#4, %other, scale = %stat, bias = %stat)
  %sum = pd_op.add(%g#0, %other)
  pd_op.fetch(%sum, name = "y", col = 0)
}
// CHECK: pd_dist.batch_norm({{.*}}, axes = ["dp"])
// CHECK: pd_dist.batch_norm_grad({{.*}}, axes = ["dp"])
// CHECK: pd_dist.same_size
