// RUN: xpir-opt %s -p lower-to-kernel > %t.mlir
// RUN: filecheck %s < %t.mlir
// RUN: xpir-opt %t.mlir --print-op-generic | xpir-opt | diff %t.mlir -
// RUN: xpir-run %t.mlir --op-stats | filecheck %s --check-prefix STATS
// RUN: sed 's/<cpu, NHWC, f16>/<cpu, NHWC, f32>/' %t.mlir | not xpir-opt 2>&1 \
// RUN:   | filecheck %s --check-prefix WRONG

// The program's structure is not lowered.
%x = pd_op.data(name = "x", shape = [1, 3, 3, 1], dtype = f16)
%ids = pd_op.data(name = "ids", shape = [2], dtype = i64)
%table = pd_builtin.constant(values = [1, 2], shape = [2, 1], dtype = bf16)
// CHECK: %x = pd_op.data

// Mostly the type is the first operand's, and the layout is the op's data format.
%w = pd_builtin.constant(values = [2], shape = [1, 1, 1, 1], dtype = f16)
%image = pd_op.conv2d(%x, %w, data_format = "NHWC")
%less = pd_op.less_than(%x, %x)
// CHECK: %image = pd_kernel.launch <cpu, NHWC, f16> pd_op.conv2d(%x, %w, data_format = "NHWC")
// CHECK: %less = pd_kernel.launch <cpu, any, f16> pd_op.less_than
// WRONG: its kernel key is #pd_kernel.key<cpu, NHWC, f16>, not #pd_kernel.key<cpu, NHWC, f32>

// A cast goes by its input, embedding by its weight, and where by its values.
%wide = pd_op.cast(%x, dtype = f32)
%rows = pd_op.embedding(%ids, %table)
%picked = pd_op.where(%less, %wide, %wide)
// CHECK: %wide = pd_kernel.launch <cpu, any, f16> pd_op.cast
// CHECK: %rows = pd_kernel.launch <cpu, any, bf16> pd_op.embedding
// CHECK: %picked = pd_kernel.launch <cpu, any, f32> pd_op.where

// Ops that make a tensor go by their attribute, and a list by its first tensor.
%one = pd_op.full(shape = [1], value = 1, dtype = i32)
%ones = pd_op.full_like(%x, %one, dtype = f64)
%list = pd_builtin.combine(%rows, %rows)
%joined = pd_op.concat(%list, %one)
// CHECK: %one = pd_kernel.launch <cpu, any, i32> pd_op.full
// CHECK: %ones = pd_kernel.launch <cpu, any, f64> pd_op.full_like
// CHECK: %joined = pd_kernel.launch <cpu, any, bf16> pd_op.concat
pd_op.fetch(%image, name = "image", col = 0)

// STATS:      op              float16  bfloat16  float32  other
// STATS-NEXT: pd_op.cast      1 0 0 0
// STATS-NEXT: pd_op.concat    0 1 0 0
// STATS-NEXT: pd_op.conv2d    1 0 0 0
// STATS:      pd_op.full_like 0 0 0 1
// STATS:      total           3 2 1 2
