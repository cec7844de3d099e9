builtin.module attributes {xpir.format = 1 : i64} {
  %x = pd_op.data(name = "x", shape = [-1, 1]) {lod_level = 1 : i32} : tensor<?x1xf32> loc(unknown)
  %0 = pd_op.opaque(%x, op_name = "square", format = "legacy", cause = "operands", details = {inputs = {X = ["x"]}, outputs = {Out = ["squares"]}, reads = ["x"], variables = {squares = {lod_level = 1, shape = [-1, 1]}}, writes = ["squares"]}) : tensor<?x1xf32> loc("squares = square")
  %1, %2 = pd_op.opaque(%0, op_name = "sequence_pool", format = "legacy", cause = "sequences", details = {attributes = {pooltype = {STRING = "SUM"}}, inputs = {X = ["squares"]}, outputs = {MaxIndex = ["index"], Out = ["out"]}, reads = ["squares"], writes = ["out", "index"]}) : tensor<?x1xf32>, tensor<?x1xi32> loc("out = sequence_pool")
  %3 = pd_op.fetch(%1, name = "out", col = 0) : tensor<?x1xf32> loc("fetch = fetch")
} loc(unknown)
