// RUN: xpir-opt %s -p fold-shapes | filecheck %s
// RUN: xpir-opt %s -p 'set-input-shapes{shapes="x=2x5x8 y=10x8"}' | filecheck %s --check-prefix FIXED
// RUN: not xpir-opt %s -p 'set-input-shapes{shapes="x=2x5x9"}' 2>&1 | filecheck %s --check-prefix UNFIT

%x = pd_op.data(name = "x", shape = [-1, -1, 8])
%y = pd_op.data(name = "y", shape = [-1, 8])
%0 = pd_op.full_int_array(value = [0])
%1 = pd_op.full_int_array(value = [1])
%2 = pd_op.full_int_array(value = [2])
%4 = pd_op.full_int_array(value = [4])
%8 = pd_op.full_int_array(value = [8])
%shape = pd_op.shape64(%x)
%batch = pd_op.slice(%shape, %0, %1, axes = [0])
%length = pd_op.slice(%shape, %1, %2, axes = [0])

%relu = pd_op.relu(%x)
%same = pd_op.reshape(%relu, %shape)
// CHECK: pd_op.fetch(%relu, name = "same"
pd_op.fetch(%same, name = "same", col = 0)

// CHECK-NEXT: value = [0, 0, -1, 4]
// CHECK-NEXT: %heads = pd_op.reshape(%relu, {{.*}} : tensor<?x?x2x4xf32>
// UNFIT: set-input-shapes: the program does not take these sizes: {{.*}}pd_op.reshape
%split = pd_builtin.combine(%batch, %length, %2, %4)
%heads = pd_op.reshape(%relu, %split)
pd_op.fetch(%heads, name = "heads", col = 1)

// CHECK:      value = [-1, 8]
// CHECK-NEXT: %rows = pd_op.reshape(%relu
// FIXED:      %rows = pd_op.reshape({{.*}} : tensor<10x8xf32>
%count = pd_op.multiply(%batch, %length)
%flat = pd_builtin.combine(%count, %8)
%rows = pd_op.reshape(%relu, %flat)
pd_op.fetch(%rows, name = "rows", col = 2)

// Nothing says that these sizes are y's.
// CHECK: %other = pd_op.reshape(%y, %shape)
// FIXED: %other = pd_op.reshape(%y, %shape) : tensor<2x5x8xf32>
%other = pd_op.reshape(%y, %shape)
pd_op.fetch(%other, name = "other", col = 3)
