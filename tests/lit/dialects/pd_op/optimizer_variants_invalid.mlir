// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%a = pd_op.data(name = "a", shape = [1])
// expected-error @below {{'centered' needs 'mean_grad'}}
pd_op.rmsprop_(%a, %a, %a, %a, %a, centered = true)

// -----
%a = pd_op.data(name = "a", shape = [1])
%two = pd_builtin.combine(%a, %a)
// expected-error @below {{each vector and each list must have an item for each parameter}}
pd_op.lars_momentum_(%two, %two, %two, %two, mu = 0.5, lars_weight_decay = [0.1])
