// RUN: xpir-opt %s --split-input-file -p canonicalize | filecheck %s

// A pair of casts goes only if the first loses nothing.
%half = pd_op.data(name = "half", shape = [2], dtype = f16)
%single = pd_op.data(name = "single", shape = [2])
%up = pd_op.cast(%half, dtype = f32)
%exact = pd_op.cast(%up, dtype = f16)
%down = pd_op.cast(%single, dtype = f16)
%rounds = pd_op.cast(%down, dtype = f32)
%sideways = pd_op.cast(%half, dtype = bf16)
%loses = pd_op.cast(%sideways, dtype = f16)
%brain = pd_op.cast(%up, dtype = bf16)
pd_op.fetch(%exact, name = "a", col = 0)
pd_op.fetch(%rounds, name = "b", col = 1)
pd_op.fetch(%loses, name = "c", col = 2)
pd_op.fetch(%brain, name = "d", col = 3)
// CHECK:      %single = pd_op.data
// CHECK-NEXT: %down = pd_op.cast(%single, dtype = f16)
// CHECK-NEXT: %rounds = pd_op.cast(%down, dtype = f32)
// CHECK-NEXT: %sideways = pd_op.cast(%half, dtype = bf16)
// CHECK-NEXT: %loses = pd_op.cast(%sideways, dtype = f16)
// CHECK-NEXT: %brain = pd_op.cast(%half, dtype = bf16)
// CHECK-NEXT: pd_op.fetch(%half, name = "a"

// -----
// Identities go, unless a gradient stops at them. Unused parameters stay.
%x = pd_op.data(name = "x", shape = [2, 3])
%unused = pd_builtin.parameter(parameter_name = "unused") : tensor<1xf32>
%one = pd_op.full(shape = [1], value = 1.0)
%shape = pd_op.full_int_array(value = [0, -1])
%a = pd_op.scale(%x, %one)
%b = pd_op.reshape(%a, %shape)
%c = pd_op.transpose(%b, perm = [1, 0])
%d = pd_op.transpose(%c, perm = [1, 0])
%list = pd_builtin.combine(%d)
%e = pd_builtin.slice(%list, index = 0)
%f = pd_op.assign(%e)
%detached = pd_op.assign(%f) {stop_gradient}
pd_op.fetch(%detached, name = "y", col = 0)
// CHECK:      %unused = pd_builtin.parameter
// CHECK-NEXT: %detached = pd_op.assign(%x) {stop_gradient}
// CHECK-NEXT: pd_op.fetch(%detached
