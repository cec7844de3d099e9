// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%a = pd_builtin.constant(values = [1, 2], shape = [2], dtype = i32)
%b = pd_builtin.constant(values = [3], shape = [1], dtype = i32)
%i0 = pd_op.full_int_array(value = [0])
%i1 = pd_op.full_int_array(value = [1])
%i2 = pd_op.full_int_array(value = [2])
%end = pd_op.full_int_array(value = [-1])

// The first write decides the element type, and later ones can make sizes dynamic.
%empty = pd_op.create_array() : !pd_op.array<f32>
%one = pd_op.array_write_(%empty, %a, %i0) : !pd_op.array<tensor<2xi32>>
%two = pd_op.array_write_(%one, %b, %i1) : !pd_op.array<tensor<?xi32>>
%joined, %sizes = pd_op.array_to_tensor(%two)
pd_op.fetch(%joined, name = "joined", col = 0)
pd_op.fetch(%sizes, name = "sizes", col = 1)
// CHECK:      joined: int32[3] = [1, 2, 3]
// CHECK-NEXT: sizes: int32[2] = [2, 1]

// A write leaves the old array as it was.
%copy = pd_op.assign_array(%one)
%length = pd_op.array_length(%copy)
pd_op.fetch(%length, name = "length", col = 2)
// CHECK-NEXT: length: int64[1] = [1]

%tail = pd_op.slice_array(%two, %i1, %i2)
%first_of_tail = pd_op.array_read(%tail, %i0)
pd_op.fetch(%first_of_tail, name = "first_of_tail", col = 3)
// CHECK-NEXT: first_of_tail: int32[1] = [3]

%rest, %popped = pd_op.array_pop(%two)
%last_of_rest = pd_op.slice_array_dense(%rest, %end)
pd_op.fetch(%popped, name = "popped", col = 4)
pd_op.fetch(%last_of_rest, name = "last_of_rest", col = 5)
// CHECK-NEXT: popped: int32[1] = [3]
// CHECK-NEXT: last_of_rest: int32[2] = [1, 2]

%sevens = pd_op.create_array_like(%one, val = 7.0)
%stacked, %unused = pd_op.array_to_tensor(%sevens, axis = 1, use_stack = true)
pd_op.fetch(%stacked, name = "stacked", col = 6)
// CHECK-NEXT: stacked: int32[2, 1] = {{\[\[}}7], [7]]
