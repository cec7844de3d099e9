// RUN: %roundtrip
// RUN: xpir-run %s
// RUN: xpir-run %s -p cse,dce,fold-constants --kernels compiled --op-stats | filecheck %s
// RUN: sed 's/\[1.000001,/[1.0001,/' %s | not xpir-run - 2>&1 | filecheck %s --check-prefix FAR
// RUN: sed 's/, atol = 0.001//' %s | not xpir-run - -p dce 2>&1 | filecheck %s --check-prefix ZERO
// RUN: sed 's/\[1000000\], shape/[1000001], shape/; /^%n =/s/01]/00]/' %s \
// RUN:   | not xpir-run - 2>&1 | filecheck %s --check-prefix INTEGER
// RUN: sed 's/\[0, 2, 3\], shape = .3/[0, 2], shape = [2/' %s \
// RUN:   | not xpir-run - 2>&1 | filecheck %s --check-prefix SHAPE
// RUN: sed 's/dtype = f32/dtype = f16/' %s | not xpir-opt 2>&1 | filecheck %s --check-prefix TYPE
// RUN: sed 's/atol = 0.001/atol = -1.0/' %s | not xpir-opt 2>&1 | filecheck %s --check-prefix SIGN
// RUN: sed 's/\[0.0005\]/[0, 1]/' %s | not xpir-opt 2>&1 | filecheck %s --check-prefix COUNT

%x = pd_builtin.constant(values = [1, 0, nan, -inf], shape = [4])
check.expect_close(%x, values = [1.000001, 0, nan, -inf], shape = [4], dtype = f32)
// FAR:  check.expect_close (at <stdin>:15): element [0] is 1.0, not 1.0001
// TYPE: it expects tensor<4xf16>

%zero = pd_builtin.constant(values = [0])
check.expect_close(%zero, values = [0.0005], atol = 0.001)
// ZERO:  element [] is 0.0, not 0.0005
// SIGN:  a tolerance must not be negative
// COUNT: 'values' must fill 'shape'

%n = pd_builtin.constant(values = [1000000], shape = [1], dtype = i64)
check.expect_close(%n, values = [1000000], shape = [1], dtype = i64)
// INTEGER: element [0] is 1000000, not 1000001

%found = pd_op.nonzero(%x)
%places = pd_op.flatten(%found, start_axis = 0, stop_axis = 1)
check.expect_close(%places, values = [0, 2, 3], shape = [3], dtype = i64)
// SHAPE: it expects tensor<2xi64>

// No pass takes a check away.
// CHECK: check.expect_close 0 0 2 2
