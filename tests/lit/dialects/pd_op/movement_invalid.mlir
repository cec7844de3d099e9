// RUN: xpir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{'values' must fill 'shape'}}
%y = pd_op.assign_value(shape = [3], values = [1, 2])

// -----
%i = pd_op.data(name = "i", shape = [3], dtype = i64)
// expected-error @below {{'x' must have rank 2 or more}}
%y = pd_op.tril(%i)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%n = pd_op.full_int_array(value = [4, -1])
// expected-error @below {{the elements do not fill the shape [4, -1]}}
%y = pd_op.reshape(%x, %n)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{'perm' must name each axis once}}
%y = pd_op.transpose(%x, perm = [1, -1])

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{'num' must be the size of the axis}}
%y = pd_op.unstack(%x, num = 3)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%n = pd_op.full_int_array(value = [2, 4])
// expected-error @below {{it cannot be broadcast to [2, 4]}}
%y = pd_op.expand(%x, %n)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%n = pd_op.full_int_array(value = [1])
// expected-error @below {{each axis needs a shift}}
%y = pd_op.roll(%x, %n, axis = [0, 1])

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%n = pd_op.full_int_array(value = [0])
// expected-error @below {{a stride must not be 0}}
%y = pd_op.strided_slice(%x, %n, %n, %n, axes = [0])

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%n = pd_op.full_int_array(value = [1, 2])
// expected-error @below {{the box must lie inside 'x'}}
%y = pd_op.crop(%x, %n, %n)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%i = pd_op.data(name = "i", shape = [4, 3], dtype = i64)
// expected-error @below {{'index' has more coordinates than 'x' has axes}}
%y = pd_op.gather_nd(%x, %i)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%i = pd_op.data(name = "i", shape = [2, 2], dtype = i64)
// expected-error @below {{'index' must be a number, a vector or a column}}
%y = pd_op.index_select(%x, %i)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%i = pd_op.data(name = "i", shape = [5, 1], dtype = i64)
// expected-error @below {{'updates' must hold a slice of 'x' for each set of coordinates}}
%y = pd_op.scatter_nd_add(%x, %i, %x)

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 1, 1, 3])
%n = pd_op.full_int_array(value = [3, 0, 0, 0, 0, 0])
// expected-error @below {{a reflected border must be narrower than its axis}}
%y = pd_op.pad3d(%x, %n, mode = "reflect")

// -----
%n = pd_op.full_int_array(value = [2])
// expected-error @below {{'low' must be below 'high'}}
%y = pd_op.randint(%n, low = 3, high = 3)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{in training it needs 'in_accum' and 'in_state'}}
%y:4 = pd_op.moving_average_abs_max_scale(%x)
