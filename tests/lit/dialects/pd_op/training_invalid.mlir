// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [3])
// expected-error @below {{the gradient of 'out' must be a tensor<2xf32>}}
pd_op.abs_grad(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{it needs a gradient}}
pd_op.add_double_grad(%a, %a)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%b = pd_op.data(name = "b", shape = [2])
// expected-error @below {{'axis' must line up the last axes}}
pd_op.add_grad(%a, %b, %a, axis = 0)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'learning_rate' must hold one number}}
pd_op.sgd_(%a, %a, %a)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [1])
%c = pd_op.data(name = "c", shape = [2], dtype = f64)
// expected-error @below {{'grad' must have the type of 'param'}}
pd_op.sgd_(%a, %b, %c)

// -----
%a = pd_op.data(name = "a", shape = [2], dtype = f16)
%b = pd_op.data(name = "b", shape = [1])
// expected-error @below {{'multi_precision' needs 'master_param'}}
pd_op.sgd_(%a, %b, %a, multi_precision = true)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [1])
// expected-error @below {{'amsgrad' needs 'moment2_max'}}
pd_op.adam_(%a, %a, %b, %a, %a, %b, %b, %b, %b, %b, amsgrad = true)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [1])
%list = pd_builtin.combine(%a, %a)
%list2 = pd_builtin.combine(%a)
%list3 = pd_builtin.combine(%b)
// expected-error @below {{each vector must have a tensor for each parameter}}
pd_op.merged_adam_(%list, %list2, %list3, %list2, %list2, %list3, %list3, %b, %b, %b)

// -----
%a = pd_op.data(name = "a", shape = [])
%b = pd_op.data(name = "b", shape = [], dtype = i64)
// expected-error @below {{'input' must not be 0-d}}
pd_op.cross_entropy_with_softmax(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2, 3])
%b = pd_op.data(name = "b", shape = [2, 1])
// expected-error @below {{'label' must hold integers unless 'soft_label'}}
pd_op.cross_entropy_with_softmax(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [2], dtype = i64)
// expected-error @below {{'input' must have a batch axis and a class axis}}
pd_op.nll_loss(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [])
// expected-error @below {{'label' must not be 0-d}}
pd_op.label_smooth(%a)

// -----
%a = pd_op.data(name = "a", shape = [2])
%number = pd_op.full(shape = [1], value = 2)
// expected-error @below {{'p' must lie between 0 and 1}}
pd_op.dropout(%a, %number)

// -----
// expected-error @below {{'a' must not exceed 'b'}}
pd_op.truncated_gaussian_random(shape = [2], a = 3.0)
