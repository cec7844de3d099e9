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

// -----
%number = pd_op.full(shape = [1], value = 0)
%number2 = pd_op.full(shape = [1], value = 2)
// expected-error @below {{'step' must not be 0}}
pd_op.arange(%number, %number2, %number)

// -----
%a = pd_op.data(name = "a", shape = [])
// expected-error @below {{neither 'shape' nor 'input' may be 0-d}}
pd_op.full_batch_size_like(%a, shape = [2], value = 0.0)

// -----
%number = pd_op.full(shape = [1], value = inf)
%number2 = pd_op.full(shape = [1], value = 2)
// expected-error @below {{sizes must be finite}}
pd_op.eye(%number, %number2)

// -----
%a = pd_op.data(name = "a", shape = [])
// expected-error @below {{'input' must not be 0-d}}
pd_op.diag_embed(%a)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'dim1' and 'dim2' must differ}}
pd_op.diag_embed(%a, dim1 = 1)

// -----
%a = pd_op.data(name = "a", shape = [3])
%ints = pd_op.full_int_array(value = [0])
%ints2 = pd_op.full_int_array(value = [2])
// expected-error @below {{a dropped axis must have size 1}}
pd_op.slice(%a, %ints, %ints2, axes = [0], decrease_axis = [0])

// -----
%a = pd_op.data(name = "a", shape = [])
%ints = pd_op.full_int_array(value = [0])
%ints2 = pd_op.full_int_array(value = [1])
// expected-error @below {{'input' must not be 0-d}}
pd_op.slice(%a, %ints, %ints2, axes = [0])

// -----
%a = pd_op.data(name = "a", shape = [2])
%ints = pd_op.full_int_array(value = [0])
%ints2 = pd_op.full_int_array(value = [])
// expected-error @below {{each axis needs a start and an end}}
pd_op.slice(%a, %ints, %ints2, axes = [0])

// -----
%a = pd_op.data(name = "a", shape = [2])
%ints = pd_op.full_int_array(value = [0])
%ints2 = pd_op.full_int_array(value = [1])
%ints3 = pd_op.full_int_array(value = [])
// expected-error @below {{each axis needs a start, an end and a stride}}
pd_op.strided_slice(%a, %ints, %ints2, %ints3, axes = [0])

// -----
%a = pd_op.data(name = "a", shape = [])
%ints = pd_op.full_int_array(value = [0])
%ints2 = pd_op.full_int_array(value = [1])
// expected-error @below {{a 0-d tensor has no axis to slice}}
pd_op.strided_slice(%a, %ints, %ints2, %ints2, axes = [0])

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%ints = pd_op.full_int_array(value = [1])
%ints2 = pd_op.full_int_array(value = [0])
// expected-error @below {{each axis needs a size and an offset}}
pd_op.crop(%a, %ints, %ints2)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{'axis1' and 'axis2' must differ}}
pd_op.diagonal(%a, axis2 = 0)

// -----
%a = pd_op.data(name = "a", shape = [])
%b = pd_op.data(name = "b", shape = [1], dtype = i64)
%number = pd_op.full(shape = [1], value = 0)
// expected-error @below {{'x' must not be 0-d}}
pd_op.gather(%a, %b, %number)

// -----
%a = pd_op.data(name = "a", shape = [])
%b = pd_op.data(name = "b", shape = [1], dtype = i64)
// expected-error @below {{'x' must not be 0-d}}
pd_op.index_select(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [], dtype = i64)
// expected-error @below {{'index' must not be 0-d}}
pd_op.gather_nd(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [2], dtype = i64)
// expected-error @below {{the operands must be matrices}}
pd_op.index_sample(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%b = pd_op.data(name = "b", shape = [2], dtype = i64)
// expected-error @below {{the operands must have one rank}}
pd_op.take_along_axis(%a, %b, axis = 0)

// -----
%a = pd_op.data(name = "a", shape = [])
%b = pd_op.data(name = "b", shape = [1, 1], dtype = i64)
%list = pd_builtin.combine(%a)
// expected-error @below {{it needs tensors of rank 1 or more}}
pd_op.multiplex(%list, %b)

// -----
%a = pd_op.data(name = "a", shape = [2, 1], dtype = i64)
// expected-error @below {{'index_num' must be positive}}
pd_op.shard_index(%a, index_num = 0, nshards = 2, shard_id = 0)

// -----
%a = pd_op.data(name = "a", shape = [2, 1], dtype = i64)
// expected-error @below {{'shard_id' must name one of the shards}}
pd_op.shard_index(%a, index_num = 4, nshards = 2, shard_id = 2)

// -----
%a = pd_op.data(name = "a", shape = [2])
%ints = pd_op.full_int_array(value = [-1, -1])
// expected-error @below {{'shape' may hold -1 once}}
pd_op.reshape(%a, %ints)

// -----
%a = pd_op.data(name = "a", shape = [2])
%ints = pd_op.full_int_array(value = [2, 0])
// expected-error @below {{a 0 in 'shape' needs an axis to copy}}
pd_op.reshape(%a, %ints)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{'start_axis' must not come after 'stop_axis'}}
pd_op.flatten(%a, start_axis = 1, stop_axis = 0)

// -----
%a = pd_op.data(name = "a", shape = [])
%number = pd_op.full(shape = [1], value = 0)
%list = pd_builtin.combine(%a)
// expected-error @below {{it needs tensors of rank 1 or more}}
pd_op.concat(%list, %number)

// -----
%list = pd_builtin.combine()
// expected-error @below {{it needs a tensor}}
pd_op.stack(%list)

// -----
%a = pd_op.data(name = "a", shape = [2])
%ints = pd_op.full_int_array(value = [-1, -1])
%number = pd_op.full(shape = [1], value = 0)
// expected-error @below {{'sections' may hold -1 once}}
pd_op.split(%a, %ints, %number)

// -----
%a = pd_op.data(name = "a", shape = [2])
%ints = pd_op.full_int_array(value = [1, 2])
%number = pd_op.full(shape = [1], value = 0)
// expected-error @below {{'sections' must add up to the size of the axis}}
pd_op.split(%a, %ints, %number)

// -----
%a = pd_op.data(name = "a", shape = [3])
%number = pd_op.full(shape = [1], value = 0)
// expected-error @below {{'num' must divide the size of the axis}}
pd_op.split_with_num(%a, %number, num = 2)

// -----
%a = pd_op.data(name = "a", shape = [])
%number = pd_op.full(shape = [1], value = 0)
// expected-error @below {{'x' must not be 0-d}}
pd_op.split_with_num(%a, %number, num = 1)

// -----
%a = pd_op.data(name = "a", shape = [2])
%number = pd_op.full(shape = [1], value = 0)
// expected-error @below {{each axis needs two paddings}}
pd_op.pad(%a, %number, paddings = [1])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2, 2])
%ints = pd_op.full_int_array(value = [1, 1])
// expected-error @below {{'paddings' must hold 6 widths}}
pd_op.pad3d(%a, %ints)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%ints = pd_op.full_int_array(value = [2])
// expected-error @below {{the new shape must not have fewer axes}}
pd_op.expand(%a, %ints)

// -----
%a = pd_op.data(name = "a", shape = [])
// expected-error @below {{'x' must not be 0-d}}
pd_op.repeat_interleave(%a, repeats = 2)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'repeats' must not be negative}}
pd_op.repeat_interleave(%a, repeats = -1)

// -----
%a = pd_op.data(name = "a", shape = [])
%b = pd_op.data(name = "b", shape = [1], dtype = i64)
// expected-error @below {{'x' must not be 0-d}}
pd_op.repeat_interleave_with_tensor_index(%a, %b)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%b = pd_op.data(name = "b", shape = [1], dtype = i64)
%c = pd_op.data(name = "c", shape = [1, 3])
// expected-error @below {{'updates' must hold rows of 'x'}}
pd_op.scatter(%a, %b, %c)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%b = pd_op.data(name = "b", shape = [1], dtype = i64)
// expected-error @below {{'add_value' must hold a slice for each index}}
pd_op.index_add(%a, %b, %a)

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [1], dtype = i64)
%c = pd_op.data(name = "c", shape = [1])
%list = pd_builtin.combine(%b, %b)
// expected-error @below {{'indices' must cover some or all axes of 'x'}}
pd_op.index_put(%a, %list, %c)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%b = pd_op.data(name = "b", shape = [2], dtype = i64)
%c = pd_op.data(name = "c", shape = [2])
// expected-error @below {{the operands must have one rank}}
pd_op.put_along_axis(%a, %b, %c, axis = 0)

// -----
%a = pd_op.data(name = "a", shape = [2])
%ints = pd_op.full_int_array(value = [0])
%ints2 = pd_op.full_int_array(value = [1])
// expected-error @below {{'values' must fill 'shape'}}
pd_op.set_value(%a, %ints, %ints2, %ints2, axes = [0], values = [1.0, 2.0])

// -----
%a = pd_op.data(name = "a", shape = [2])
%b = pd_op.data(name = "b", shape = [2, 2])
%number = pd_op.full(shape = [1], value = 0)
%list = pd_builtin.combine(%a, %b)
// expected-error @below {{the operands must have one rank}}
pd_op.concat(%list, %number)
