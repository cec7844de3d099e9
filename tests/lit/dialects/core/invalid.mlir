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

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [1])
// expected-error @below {{'mode' must be one of "all"}}
pd_op.prelu(%a, %b, mode = "each")

// -----
%a = pd_op.data(name = "a", shape = [1], dtype = i1)
// expected-error @below {{it takes 2 regions of one block each}}
"pd_op.if"(%a) : (tensor<1xi1>) -> ()

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'inputs' must be a vector of tensors}}
pd_op.add_n(%a)

// -----
%a = pd_op.data(name = "a", shape = [2])
%list = pd_builtin.combine(%a)
// expected-error @below {{'x' must be a tensor}}
pd_op.relu(%list)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'scale' must hold one number}}
pd_op.scale(%a, %a)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [70000], dtype = i64)
// expected-error @below {{'shape' holds}}
pd_op.reshape(%a, %b)

// -----
// expected-error @below {{sizes must not be negative}}
pd_op.full(shape = [-2], value = 0.0)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'x' must have rank 4}}
pd_op.pixel_shuffle(%a)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{'offset' is out of range}}
pd_op.diagonal(%a, offset = -2147483648)

// -----
%a = pd_op.data(name = "a", shape = [70000])
%number = pd_op.full(shape = [1], value = 0)
// expected-error @below {{it gives}}
pd_op.split_with_num(%a, %number, num = 70000)

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1])
%ints = pd_op.full_int_array(value = [0])
// expected-error @below {{a tensor has}}
pd_op.unsqueeze(%a, %ints)

// -----
// expected-error @below {{the shape [1000000, 1000000] has}}
pd_op.full(shape = [1000000, 1000000], value = 0.0)

// -----
// expected-error @below {{is not a tensor of}}
pd_builtin.parameter(parameter_name = "w") : tensor<2xi7>

// -----
%x = pd_op.data(name = "x", shape = [1000000, 1])
%y = pd_op.data(name = "y", shape = [1000000])
// expected-error @below {{pd_op.add: the shape [1000000, 1000000] has more than 34,359,738,368 elements}}
%z = pd_op.add(%x, %y)
