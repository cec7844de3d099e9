// RUN: xpir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{state its type}}
pd_builtin.parameter(parameter_name = "w")

// -----
// expected-error @below {{'values' must fill 'shape'}}
pd_builtin.constant(values = [1.0], shape = [2])

// -----
%a = pd_op.data(name = "a", shape = [2])
%list = pd_builtin.combine(%a)
// expected-error @below {{a vector holds only tensors}}
pd_builtin.combine(%list)
