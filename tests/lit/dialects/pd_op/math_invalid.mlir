// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{'x' must hold one of i1, ui8}}
%y = pd_op.bitwise_not(%x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%alpha = pd_op.data(name = "alpha", shape = [2])
// expected-error @below {{'alpha' must hold 3 slopes}}
%y = pd_op.prelu(%x, %alpha, mode = "channel")

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{the size of axis 1 must be a multiple of 2}}
%y = pd_op.swiglu(%x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%y = pd_op.data(name = "y", shape = [2])
// expected-error @below {{the shapes do not broadcast}}
%z = pd_op.add(%x, %y)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%y = pd_op.data(name = "y", shape = [3], dtype = i64)
// expected-error @below {{the operands must have one element type}}
%z = pd_op.less_than(%x, %y)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{axis 2 is out of range for rank 2}}
%y = pd_op.logsumexp(%x, axis = [2])

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{the contracted sizes must be equal}}
%y = pd_op.matmul(%x, %x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{'x' must hold square matrices}}
%y = pd_op.inverse(%x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%all = pd_builtin.combine(%x)
// expected-error @below {{each term must have a label for each axis}}
%y, %cache, %shapes = pd_op.einsum(%all, equation = "ijk->i")

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%all = pd_builtin.combine(%x)
// expected-error @below {{the result's labels must occur in an operand}}
%y, %cache, %shapes = pd_op.einsum(%all, equation = "ij->k")

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%label = pd_op.data(name = "label", shape = [2, 3], dtype = i64)
// expected-error @below {{'label' must hold one class for each row}}
%softmax, %loss = pd_op.cross_entropy_with_softmax(%x, %label)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%k = pd_builtin.constant(values = [4], dtype = i64)
// expected-error @below {{'k' is 4, but the axis has 3 elements}}
%y, %indices = pd_op.topk(%x, %k)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'x' has too few axes for the mode 'channel'}}
pd_op.prelu(%a, %a, mode = "channel")

// -----
%a = pd_op.data(name = "a", shape = [])
// expected-error @below {{'x' must not be 0-d}}
pd_op.swiglu(%a)

// -----
%a = pd_op.data(name = "a", shape = [3])
// expected-error @below {{the last axis must have size 2}}
pd_op.as_complex(%a)

// -----
%a = pd_op.data(name = "a", shape = [])
%b = pd_op.data(name = "b", shape = [2])
// expected-error @below {{the operands must not be 0-d}}
pd_op.matmul(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{the operands must have rank 3}}
pd_op.bmm(%a, %a)

// -----
%a = pd_op.data(name = "a", shape = [2])
%list = pd_builtin.combine(%a)
// expected-error @below {{the equation must have a term for each operand}}
pd_op.einsum(%list, equation = "i,j")

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%list = pd_builtin.combine(%a)
// expected-error @below {{'i1' is not a valid term}}
pd_op.einsum(%list, equation = "i1")

// -----
%a = pd_op.data(name = "a", shape = [2])
%list = pd_builtin.combine(%a)
// expected-error @below {{the result's labels must differ}}
pd_op.einsum(%list, equation = "i->ii")

// -----
%a = pd_op.data(name = "a", shape = [2, 2, 2])
%b = pd_op.data(name = "b", shape = [2, 2])
// expected-error @below {{'x' and 'y' must have one rank}}
pd_op.baddbmm(%a, %a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{the operands must have rank 3}}
pd_op.baddbmm(%a, %a, %a)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [2, 2])
// expected-error @below {{'in_num_col_dims' must leave 'input' rows and columns}}
pd_op.fc(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{it takes two matrices and a 3-d weight}}
pd_op.bilinear(%a, %a, %a)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{the axis must have size 3}}
pd_op.cross(%a, %a)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{it needs two different axes}}
pd_op.trace(%a, axis2 = 0)

// -----
%a = pd_op.data(name = "a", shape = [2], dtype = complex64)
%ints = pd_op.full_int_array(value = [])
// expected-error @below {{a sum of complex numbers needs a complex 'dtype'}}
pd_op.sum(%a, %ints, dtype = f32)

// -----
%list = pd_builtin.combine()
// expected-error @below {{it needs a tensor to add}}
pd_op.add_n(%list)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'max_norm' must be positive}}
pd_op.clip_by_norm(%a, max_norm = 0.0)

// -----
%a = pd_op.data(name = "a", shape = [2])
%number = pd_op.full(shape = [1], value = -1)
// expected-error @below {{'k' must not be negative}}
pd_op.topk(%a, %number)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'k' must be positive}}
pd_op.kthvalue(%a, k = 0)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'k' is 3, but the axis has 2 elements}}
pd_op.kthvalue(%a, k = 3)

// -----
%a = pd_op.data(name = "a", shape = [])
%b = pd_op.data(name = "b", shape = [2])
// expected-error @below {{'sorted_sequence' must not be 0-d}}
pd_op.searchsorted(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{it takes at most one axis}}
pd_op.unique(%a, axis = [0, 1])

// -----
%a = pd_op.data(name = "a", shape = [2], dtype = complex64)
// expected-error @below {{'axes' must name distinct axes}}
pd_op.fft_c2r(%a, axes = [0, 0], forward = false)

// -----
%a = pd_op.data(name = "a", shape = [0], dtype = complex64)
// expected-error @below {{a transformed axis must not be empty}}
pd_op.fft_c2r(%a, axes = [0], forward = false)

// -----
%a = pd_op.data(name = "a", shape = [1], dtype = complex64)
// expected-error @below {{the result's length must be positive}}
pd_op.fft_c2r(%a, axes = [0], forward = false)

// -----
%a = pd_op.data(name = "a", shape = [2], dtype = complex64)
// expected-error @below {{must have the size last_dim_size // 2 + 1}}
pd_op.fft_c2r(%a, axes = [0], forward = false, last_dim_size = 8)

// -----
%a = pd_op.data(name = "a", shape = [])
// expected-error @below {{'x' must not be 0-d}}
pd_op.frame(%a, frame_length = 1, hop_length = 1)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{the lengths must be positive}}
pd_op.frame(%a, frame_length = 1, hop_length = 0)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'frame_length' must not exceed the signal's}}
pd_op.frame(%a, frame_length = 3, hop_length = 1)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'x' must have rank 2 or more}}
pd_op.overlap_add(%a, hop_length = 1)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{'hop_length' must be positive}}
pd_op.overlap_add(%a, hop_length = 0)

// -----
%a = pd_op.data(name = "a", shape = [2, 0])
// expected-error @below {{it needs a frame}}
pd_op.overlap_add(%a, hop_length = 1)
