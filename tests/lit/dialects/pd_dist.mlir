// RUN: %roundtrip
// RUN: xpir-run %s --shape x=2x1 --shape other=2x1 | filecheck %s
// RUN: xpir-run %s --shape x=2x1 --shape other=2x1 -p shard | filecheck %s

// Two ranks, which need every op of the dialect, give the results of one.
builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<mp = 2>} {
  %m = pd_builtin.constant(values = [1, 2, 3, 4], shape = [2, 2])
  %rows = pd_dist.shard_tensor(%m, placements = [S0])
  %computed = pd_op.abs(%rows)
  %columns = pd_dist.reshard(%computed, placements = [S1])
  %partial = pd_op.matmul(%columns, %rows)
  %sum = pd_op.add(%partial, %m)
  %scattered = pd_dist.reshard(%sum, placements = [S1])
  %whole = pd_dist.reshard(%scattered, placements = [R])
  pd_op.fetch(%whole, name = "product", col = 0)
  // CHECK{LITERAL}: product: float32[2, 2] = [[8, 12], [18, 26]]

  %ids = pd_builtin.constant(values = [1, 0, 1], shape = [3], dtype = i64)
  %found = pd_op.embedding(%ids, %rows)
  pd_op.fetch(%found, name = "found", col = 1)
  // CHECK-NEXT{LITERAL}: found: float32[3, 2] = [[3, 4], [1, 2], [3, 4]]

  // Each rank has one row, so only statistics of the whole batch give these.
  %ones = pd_builtin.constant(values = [1, 1], shape = [2])
  %norm:6 = pd_op.batch_norm(%rows, %ones, %ones, epsilon = 0.0, is_test = false)
  %g:3 = pd_op.batch_norm_grad(%rows, %norm#3, %norm#4, %rows, scale = %ones, bias = %ones, is_test = false)
  pd_op.fetch(%norm#0, name = "norm", col = 2)
  pd_op.fetch(%g#2, name = "bias_grad", col = 3)
  // CHECK-NEXT{LITERAL}: norm: float32[2, 2] = [[-1, -1], [1, 1]]
  // CHECK-NEXT: bias_grad: float32[2] = [4, 6]

  // Random inputs lie in [0, 1).
  %x = pd_op.data(name = "x", shape = [-1, 1])
  %other = pd_op.data(name = "other", shape = [-1, 1])
  %batch = pd_dist.shard_tensor(%x, placements = [S0])
  %least = pd_op.minimum(%batch, %other)
  %floor = pd_op.floor(%least)
  pd_op.fetch(%floor, name = "floor", col = 4)
  // CHECK-NEXT{LITERAL}: floor: float32[2, 1] = [[0], [0]]
}
