// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%c = pd_op.data(name = "c", shape = [], dtype = i1)
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{the branches must agree, but tensor<2xf32> is not tensor<i1>}}
%y = pd_op.if(%c) : tensor<2xf32> then {
  pd_op.yield(%x)
} otherwise {
  pd_op.yield(%c)
}

// -----
// A size that changes must be dynamic, or the body's shapes would be folded wrongly.
%c = pd_op.data(name = "c", shape = [], dtype = i1)
%x = pd_op.data(name = "x", shape = [2])
%longer = pd_op.data(name = "longer", shape = [4])
// expected-error @below {{an argument of the body must be tensor<?xf32>}}
%y = pd_op.while(%c, %x) : tensor<?xf32> body {
^bb0(%h: tensor<2xf32>):
  pd_op.yield(%c, %longer)
}

// -----
%x = pd_op.data(name = "x", shape = [2])
%i = pd_op.full_int_array(value = [0])
%empty = pd_op.create_array()
%one = pd_op.array_write_(%empty, %x, %i)
// expected-error @below {{an array's tensors must have one rank and element type}}
%two = pd_op.array_write_(%one, %i, %i) : !pd_op.array<tensor<2xf32>>

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{'x' must be a tensor array}}
%n = pd_op.array_length(%x) : tensor<1xi64>

// -----
%x = pd_op.data(name = "x", shape = [3, 1, 2])
%h = pd_op.full(shape = [1, 1, 4], value = 0.0)
%w = pd_op.full(shape = [4, 4], value = 1.0)
%states = pd_builtin.combine(%h)
%weights = pd_builtin.combine(%w, %w)
// expected-error @below {{weight 0 must be [4, 2]}}
%r:4 = pd_op.rnn(%x, %states, %weights, hidden_size = 4)

// -----
%x = pd_op.data(name = "x", shape = [1, 2, 2])
%w = pd_op.full(shape = [2, 2], value = 1.0)
// expected-error @below {{'ring_id' must be -1; export the model from one device}}
%r:11 = pd_op.fused_feedforward(%x, %w, %w, ring_id = 0)

// -----
// expected-error @below {{it must be the last op of its region}}
pd_op.yield()
%y = pd_op.full(shape = [], value = 0.0)

// -----
%a = pd_op.data(name = "a", shape = [1], dtype = i1)
// expected-error @below {{a branch has no arguments}}
pd_op.if(%a) then {
^bb0(%i: tensor<2xf32>):
  pd_op.yield()
} otherwise {
  pd_op.yield()
}

// -----
%a = pd_op.data(name = "a", shape = [1], dtype = i1)
// expected-error @below {{the body must yield the next condition}}
pd_op.while(%a) body {
  pd_op.yield()
}

// -----
%a = pd_op.data(name = "a", shape = [1], dtype = i1)
// expected-error @below {{a region must end in pd_op.yield}}
pd_op.while(%a) body {
  %y = pd_op.full(shape = [], value = 0.0)
}

// -----
%a = pd_op.data(name = "a", shape = [1], dtype = i1)
%b = pd_op.data(name = "b", shape = [2])
// expected-error @below {{1 values are not 0}}
pd_op.if(%a) then {
  pd_op.yield(%b)
} otherwise {
  pd_op.yield()
}

// -----
%a = pd_op.data(name = "a", shape = [2], dtype = i1)
// expected-error @below {{a condition must be one bool}}
pd_op.while(%a) body {
  pd_op.yield(%a)
}

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{the body takes ()}}
pd_op.run_program(%a) body {
  pd_op.yield()
}

// -----
// expected-error @below {{a region must have one block}}
"pd_op.opaque"() <{op_name = "pd_op.holder", format = "json"}> ({}) : () -> ()

// -----
%ints = pd_op.full_int_array(value = [0, 1])
%ints2 = pd_op.full_int_array(value = [1, 2])
%array = pd_op.create_array(dtype = f32)
// expected-error @below {{it takes one start and one end}}
pd_op.slice_array(%array, %ints, %ints2)

// -----
%ints = pd_op.full_int_array(value = [0, 1])
%array = pd_op.create_array(dtype = f32)
// expected-error @below {{it takes one start}}
pd_op.slice_array_dense(%array, %ints)

// -----
%a = pd_op.data(name = "a", shape = [])
%b = pd_op.data(name = "b", shape = [1], dtype = i64)
%array = pd_op.create_array(dtype = f32)
%held = pd_op.array_write_(%array, %a, %b)
// expected-error @below {{0-d tensors can only be stacked}}
pd_op.array_to_tensor(%held)
