// RUN: xpir-opt %s -p 'legalize{target=pdmodel}' | filecheck %s

%x = pd_op.data(name = "x", shape = [-1, 4])
%index = pd_op.data(name = "index", shape = [2], dtype = i64)
%sizes = pd_op.data(name = "sizes", shape = [2], dtype = i64)

// An op that Paddle 2 has stays, though it has a decomposition.
%silu = pd_op.silu(%x)
// CHECK:      %silu = pd_op.silu(%x)

// One that it lacks is decomposed, but only as far as ops that it has.
%gated = pd_op.swiglu(%x, y = %silu)
// CHECK-NOT:  swiglu
// CHECK:      %gated = pd_op.multiply(

// Computed integers are int32 in a slot.
%shaped = pd_op.reshape(%gated, %sizes)
// CHECK:      [[NARROW:%\w+]] = pd_op.cast(%sizes, dtype = i32)
// CHECK-NEXT: %shaped = pd_op.reshape(%gated, [[NARROW]])

// An index may be negative, which no legacy kernel allows for.
%rows = pd_op.index_select(%x, %index, axis = 1)
// CHECK:      pd_op.clip(%index,
// CHECK:      [[WRAPPED:%\w+]] = pd_op.subtract(%index,
// CHECK-NEXT: %rows = pd_op.index_select(%x, [[WRAPPED]], axis = 1)

// A whole axis backwards has legacy bounds. The last two of a dynamic one are taken forwards.
%last = pd_op.full_int_array(value = [-1])
%before = pd_op.full_int_array(value = [-2147483647])
%reversed = pd_op.strided_slice(%x, %last, %before, %last, axes = [0])
// CHECK:      %reversed = pd_op.strided_slice(%x, %last, %before, %last, axes = [0])
%third = pd_op.full_int_array(value = [-3])
%two = pd_op.strided_slice(%x, %last, %third, %last, axes = [0])
// CHECK-NEXT: [[START:%\w+]] = pd_op.full_int_array(value = [0])
// CHECK-NEXT: [[END:%\w+]] = pd_op.full_int_array(value = [2])
// CHECK-NEXT: [[STRIDE:%\w+]] = pd_op.full_int_array(value = [1])
// CHECK-NEXT: [[FLIPPED:%\w+]] = pd_op.flip(%x, axis = [0])
// CHECK-NEXT: %two = pd_op.strided_slice([[FLIPPED]], [[START]], [[END]], [[STRIDE]], axes = [0])

// The legacy fill_any_like rejects an infinity.
%inf = pd_op.full(shape = [1], value = inf)
%filled = pd_op.full_like(%x, %inf)
// CHECK:      [[SHAPE:%\w+]] = pd_op.shape(%x)
// CHECK-NEXT: %filled = pd_op.full_with_tensor(%inf, [[SHAPE]])

// A stateful op overwrites its operand, so one that is still needed is copied.
%w = pd_builtin.parameter(parameter_name = "w") : tensor<3x4xf32>
%rate = pd_op.full(shape = [1], value = 0.5)
%new, %master = pd_op.sgd_(%w, %rate, %x)
// CHECK:      [[COPY:%\w+]] = pd_op.assign(%w)
// CHECK-NEXT: pd_op.sgd_([[COPY]], %rate, %x)

pd_op.fetch(%shaped, name = "shaped", col = 0)
pd_op.fetch(%rows, name = "rows", col = 1)
pd_op.fetch(%two, name = "two", col = 2)
pd_op.fetch(%filled, name = "filled", col = 3)
