// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%x = pd_op.data(name = "x", shape = [2, 3])
%g = pd_op.data(name = "g", shape = [3])
// expected-error @below {{the gradient of 'out' must be a tensor<2x3xf32>}}
pd_op.add_grad(%x, %g, %g)

// -----
%x = pd_op.data(name = "x", shape = [2])
%g = pd_op.data(name = "g", shape = [2], dtype = f16)
// expected-error @below {{the gradient of 'out' must be a tensor<2xf32>}}
pd_op.relu_grad(%x, %g)

// -----
%x = pd_op.data(name = "x", shape = [3, 3])
%y = pd_op.data(name = "y", shape = [3])
// expected-error @below {{'axis' must line up the last axes}}
pd_op.multiply_grad(%x, %y, %x, axis = 0)

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{it needs a gradient}}
pd_op.add_double_grad(%x, %x)
