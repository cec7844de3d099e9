// RUN: %roundtrip
// RUN: xpir-opt %s -p propagate-sharding -o %t.1.mlir
// RUN: xpir-opt %t.1.mlir -p insert-reshards -o %t.2.mlir
// RUN: xpir-opt %t.2.mlir -p partition -o %t.3.mlir
// RUN: filecheck %s --check-prefix PROPAGATED < %t.1.mlir
// RUN: filecheck %s --check-prefix RESHARDED < %t.2.mlir
// RUN: filecheck %s --check-prefix PARTITIONED < %t.3.mlir
// RUN: not xpir-opt %t.1.mlir -p partition 2>&1 | filecheck %s --check-prefix SKIPPED

builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 2, mp = 2>} {
  %x = pd_op.data(name = "x", shape = [5, 8])
  %up = pd_op.data(name = "up", shape = [8, 16])
  %bias = pd_op.data(name = "bias", shape = [16])
  %down = pd_op.data(name = "down", shape = [16, 8])
  %batch = pd_dist.shard_tensor(%x, placements = [S0, R])
  %columns = pd_dist.shard_tensor(%up, placements = [R, S1])
  %hidden = pd_op.matmul(%batch, %columns)
  %biased = pd_op.add(%hidden, %bias)
  %partial = pd_op.matmul(%biased, %down)
  %sum = pd_op.add(%partial, %batch)
  %norm, %mean, %variance = pd_op.layer_norm(%sum)
  pd_op.fetch(%norm, name = "y", col = 0)
}

// Placements flow back to the bias and the second matrix, and a partial sum passes through an add.
// PROPAGATED: %bias = {{.*}} {gives = ["R,S0"]}
// PROPAGATED: %down = {{.*}} {gives = ["R,S0"]}
// PROPAGATED: %partial = {{.*}} {needs = ["S0,S1", "R,S0"], gives = ["S0,P"]}
// PROPAGATED: %sum = {{.*}} {needs = ["S0,P", "S0,P"], gives = ["S0,P"]}
// PROPAGATED: pd_op.layer_norm(%sum) {needs = ["S0,R"], gives = ["S0,R", "S0,R", "S0,R"]}

// RESHARDED-NOT: shard_tensor
// RESHARDED:     pd_dist.reshard(%x, placements = [S0, P], source = [S0, R])
// RESHARDED:     pd_dist.reshard(%sum, placements = [S0, R], source = [S0, P])

// Five rows do not divide by two, so the local size is dynamic.
// PARTITIONED: pd_dist.local_shard(%x, placements = [S0, R]) : tensor<?x8xf32>
// PARTITIONED: pd_dist.local_shard(%up, placements = [R, S1]) : tensor<8x8xf32>
// PARTITIONED: pd_dist.as_partial({{.*}}, axis = "mp")
// PARTITIONED: pd_dist.all_reduce(%sum, axis = "mp") : tensor<?x8xf32>
// PARTITIONED: pd_dist.assemble(%norm, placements = [S0, R]) : tensor<5x8xf32>

// SKIPPED: apply insert-reshards first
