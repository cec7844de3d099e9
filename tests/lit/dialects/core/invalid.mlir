// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%x = pd_op.data(name = "x", shape = [2, 3])
%y = pd_op.data(name = "y", shape = [4])
// expected-error @below {{do not broadcast; its operands are (tensor<2x3xf32>, tensor<4xf32>)}}
%z = pd_op.add(%x, %y) : tensor<2x3xf32>

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{it returns tensor<2xf32>, not tensor<2xf16>}}
%y = pd_op.relu(%x) : tensor<2xf16>

// -----
%x = pd_op.data(name = "x", shape = [2], dtype = i1)
// expected-error @below {{'x' must hold one of}}
%y = pd_op.softmax(%x)

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{has no 'axes' (did you mean 'axis'?)}}
%y = pd_op.softmax(%x, axes = 0)

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{'axis' must be i32, not 0.5}}
%y = pd_op.softmax(%x, axis = 0.5)

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{'axis' must be i32, not "last"}}
%y = "pd_op.softmax"(%x) <{axis = "last"}> : (tensor<2xf32>) -> tensor<2xf32>

// -----
// expected-error @below {{it takes 1 operands, not 0}}
%y = "pd_op.relu"() : () -> tensor<2xf32>

// -----
// expected-error @below {{uses a value before its definition}}
%y = "pd_op.relu"(%x) : (tensor<2xf32>) -> tensor<2xf32>
%x = pd_op.data(name = "x", shape = [2])

// -----
// expected-error @below {{unknown op pd_op.reluu (did you mean 'pd_op.relu'?)}}
%y = pd_op.reluu()

// -----
%a = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
// expected-error @below {{parameter 'w' is both tensor<2xf32> and tensor<3xf32>}}
%b = pd_builtin.parameter(parameter_name = "w") : tensor<3xf32>

// -----
%x = pd_op.data(name = "x", shape = [2])
%list = pd_builtin.combine(%x)
// expected-error @below {{index 1 is out of range}}
%y = pd_builtin.slice(%list, index = 1)
