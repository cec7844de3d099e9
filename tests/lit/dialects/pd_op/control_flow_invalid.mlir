// RUN: xpir-opt %s --split-input-file --verify-diagnostics | filecheck %s

%c = pd_op.data(name = "c", shape = [], dtype = i1)
%x = pd_op.data(name = "x", shape = [2])
%y = pd_op.if(%c) : tensor<2xf32> then {
  pd_op.yield(%x)
} otherwise {
  pd_op.yield(%c)
}
// CHECK: the branches must agree, but tensor<2xf32> is not tensor<i1>

// -----
// A size that changes must be dynamic, or the body's shapes would be folded wrongly.
%c = pd_op.data(name = "c", shape = [], dtype = i1)
%x = pd_op.data(name = "x", shape = [2])
%longer = pd_op.data(name = "longer", shape = [4])
%y = pd_op.while(%c, %x) : tensor<?xf32> body {
^bb0(%h: tensor<2xf32>):
  pd_op.yield(%c, %longer)
}
// CHECK: an argument of the body must be tensor<?xf32>

// -----
%x = pd_op.data(name = "x", shape = [2])
%i = pd_op.full_int_array(value = [0])
%empty = pd_op.create_array()
%one = pd_op.array_write_(%empty, %x, %i)
%two = pd_op.array_write_(%one, %i, %i) : !pd_op.array<tensor<2xf32>>
// CHECK: an array's tensors must have one rank and element type

// -----
%x = pd_op.data(name = "x", shape = [2])
%n = pd_op.array_length(%x) : tensor<1xi64>
// CHECK: 'x' must be a tensor array

// -----
%x = pd_op.data(name = "x", shape = [3, 1, 2])
%h = pd_op.full(shape = [1, 1, 4], value = 0.0)
%w = pd_op.full(shape = [4, 4], value = 1.0)
%states = pd_builtin.combine(%h)
%weights = pd_builtin.combine(%w, %w)
%r:4 = pd_op.rnn(%x, %states, %weights, hidden_size = 4)
// CHECK: weight 0 must be [4, 2]

// -----
%x = pd_op.data(name = "x", shape = [1, 2, 2])
%w = pd_op.full(shape = [2, 2], value = 1.0)
%r:11 = pd_op.fused_feedforward(%x, %w, %w, ring_id = 0)
// CHECK: 'ring_id' must be -1; export the model from one device
