// RUN: %roundtrip
// RUN: xpir-opt %s -p 'auto-cast{level=O2 promote=false},cse,canonicalize,dce' | filecheck %s
// RUN: not xpir-run %s 2>&1 | filecheck %s --check-prefix REFUSED

%x = pd_op.data(name = "x", shape = [2, 2])
%h = pd_op.matmul(%x, %x)
%once = pd_op.opaque(%h, op_name = "pd_op.mystery", format = "json") : tensor<2xf32>
%twice = pd_op.opaque(%h, op_name = "pd_op.mystery", format = "json") : tensor<2xf32>
%sparse = pd_op.opaque(%x, op_name = "sparse_to_sparse_coo", format = "legacy",
    details = {attributes = {dims = {LONGS = [1]}, "größe" = {FLOAT = -inf}}}) : !pd_op.foreign<"SPARSE_COO">
%size = pd_op.opaque(%sparse, op_name = "abs", format = "legacy", cause = "operands") : tensor<2xf32>
pd_op.opaque(op_name = "pd_op.holder", format = "json") body {
  pd_op.yield(%size)
}
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
pd_op.opaque(%w, op_name = "pd_op.holder", format = "json")
pd_op.fetch(%once, name = "y", col = 0)

// They get float32 operands, and are neither merged nor removed.
// CHECK:      [[H:%.*]] = pd_op.cast(%h, dtype = f32)
// CHECK-NEXT: %once = pd_op.opaque([[H]], op_name = "pd_op.mystery", format = "json") : tensor<2xf32>
// CHECK-NEXT: %twice = pd_op.opaque([[H]],
// CHECK-NEXT: %sparse = {{.*}} details = {attributes = {dims = {LONGS = [1]}, "größe" = {FLOAT = -inf}}})
// CHECK:      op_name = "pd_op.holder", format = "json") body {
// Their weights are not rounded either.
// CHECK:      %w = {{.*}} : tensor<2xf32>

// `abs` is not to blame.
// REFUSED:      cannot run the program: xpir does not support these ops
// REFUSED-NEXT: pd_op.mystery: 2 times
// REFUSED-NEXT: sparse_to_sparse_coo
// REFUSED-NEXT: pd_op.holder
