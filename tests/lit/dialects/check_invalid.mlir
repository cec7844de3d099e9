// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'values' must fill 'shape'}}
check.expect_close(%a, values = [1.0], shape = [2], dtype = f32)

// -----
%a = pd_op.data(name = "a", shape = [])
// expected-error @below {{a tolerance must not be negative}}
check.expect_close(%a, values = [1.0], shape = [], dtype = f32, rtol = -1.0)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{it expects}}
check.expect_close(%a, values = [1.0], shape = [1], dtype = f32)
