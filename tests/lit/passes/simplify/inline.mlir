// RUN: %roundtrip
// RUN: xpir-opt %s -p 'auto-cast{level=O2 promote=false},inline-programs' | filecheck %s

%x = pd_op.data(name = "x", shape = [2, 2])
%low = pd_op.relu(%x)
%y = pd_op.run_program(%x, %low, is_test = true) {amp = {enable = false}} body {
^bb0(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>):
  %product = pd_op.matmul(%a, %b)
  pd_op.yield(%product)
}
pd_op.fetch(%y, name = "y", col = 0)

// Its operands are never cast down, and its marks pass to the ops that it held.
// CHECK:      [[WIDE:%.*]] = pd_op.cast(%low, dtype = f32)
// CHECK-NEXT: %product = pd_op.matmul(%x, [[WIDE]]) {{.*}}stop_gradient{{.*}}enable = false{{.*}} : tensor<2x2xf32>
// CHECK-NEXT: pd_op.fetch(%product
