// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%w = pd_op.data(name = "w", shape = [2])
%one = pd_op.full(shape = [1], value = 1.0)
// expected-error @below {{'grad' must have the shape of 'param'}}
pd_op.sgd_(%w, %one, %one) : tensor<2xf32>, none

// -----
%w = pd_op.data(name = "w", shape = [2])
// expected-error @below {{'learning_rate' must hold one number}}
pd_op.sgd_(%w, %w, %w) : tensor<2xf32>, none

// -----
%w = pd_op.data(name = "w", shape = [1], dtype = f16)
// expected-error @below {{'multi_precision' needs 'master_param'}}
pd_op.sgd_(%w, %w, %w, multi_precision = true) : tensor<1xf16>, none

// -----
%w = pd_op.data(name = "w", shape = [1])
// expected-error @below {{'amsgrad' needs 'moment2_max'}}
pd_op.adam_(%w, %w, %w, %w, %w, %w, %w, %w, %w, %w, amsgrad = true)
