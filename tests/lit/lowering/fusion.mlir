// RUN: xpir-opt %s -p lower-to-kernel,fuse-kernels > %t.mlir
// RUN: filecheck %s < %t.mlir
// RUN: xpir-run %t.mlir --kernels compiled --op-stats | filecheck %s --check-prefix STATS
// RUN: sed 's/pd_op.yield(%0)/pd_op.yield(%image)/' %t.mlir | not xpir-opt 2>&1 \
// RUN:   | filecheck %s --check-prefix WRONG
// RUN: sed 's/pd_op.sigmoid/pd_op.softmax/' %t.mlir > %t.bad.mlir
// RUN: not xpir-opt %t.bad.mlir 2> %t.err
// RUN: filecheck %s --check-prefix MISPLACED < %t.err
// RUN: xpir-opt %t.mlir --print-op-generic | xpir-opt -p fuse-kernels | diff %t.mlir -

%x = pd_op.data(name = "x", shape = [1, 1, 3, 3], dtype = f16)
%ids = pd_op.data(name = "ids", shape = [2], dtype = i64)
%w = pd_builtin.constant(values = [2], shape = [1, 1, 1, 1], dtype = f16)
%b = pd_builtin.constant(values = [1], dtype = f32)

// A convolution takes its epilogue along. Work on constants stays outside.
%image = pd_op.conv2d(%x, %w)
%low = pd_op.cast(%b, dtype = f16)
%biased = pd_op.add(%image, %low)
// CHECK:      %low = pd_kernel.launch <cpu, any, f32> pd_op.cast
// CHECK-NEXT: %biased = pd_kernel.fused {
// CHECK-NEXT:   %image = pd_kernel.launch <cpu, NCHW, f16> pd_op.conv2d(%x, %w)
// CHECK-NEXT:   %[[SUM:.*]] = pd_kernel.launch <cpu, any, f16> pd_op.add(%image, %low)
// CHECK-NEXT:   pd_op.yield(%[[SUM]])
// CHECK-NEXT: } : tensor<1x1x3x3xf16>
// WRONG: it must hold only kernels, and return the last one's result

// A value that is also needed elsewhere ends a group. Inside one, a value may be used twice.
pd_op.fetch(%biased, name = "biased", col = 0)
%positive = pd_op.relu(%biased)
%gate = pd_op.sigmoid(%positive)
%gated = pd_op.multiply(%positive, %gate)
pd_op.fetch(%gated, name = "gated", col = 1)
// CHECK:      pd_kernel.fused {
// CHECK-NEXT:   pd_op.relu(%biased)
// CHECK-NEXT:   pd_op.sigmoid
// CHECK-NEXT:   pd_op.multiply
// CHECK-NEXT:   pd_op.yield
// MISPLACED: pd_op.softmax {{.*}}cannot be fused here

// Integers are not fused.
%twice = pd_op.add(%ids, %ids)
pd_op.fetch(%twice, name = "twice", col = 2)
// CHECK-NOT: pd_kernel.fused
// CHECK:     %twice = pd_kernel.launch

// Each original op counts under its own key.
// STATS: pd_op.add      1 0 0 1
// STATS: pd_op.conv2d   1 0 0 0
// STATS: pd_op.multiply 1 0 0 0
// STATS: total          5 0 1 1
