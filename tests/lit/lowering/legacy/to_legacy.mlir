// RUN: xpir-opt %s -o %t.pbtxt && tr -s ' \n' ' ' < %t.pbtxt | sed 's/ \(ops\|vars\) {/\n&/g' | filecheck %s

// An input whose sizes Paddle never checked keeps those that its author stated.
%x = pd_op.data(name = "x", shape = [-1, 6]) {declared_shape = array<i64: 8, 6>}
// CHECK:     vars { name: "x" type { type: LOD_TENSOR lod_tensor { tensor { data_type: FP32 dims: 8 dims: 6 } } } }
// CHECK:     ops { {{.*}} type: "feed" attrs { name: "col" type: INT i: 0 }

// A constant operand becomes an attribute, and leaves no op behind.
%shape = pd_op.full_int_array(value = [-1, 2, 3])
%cube = pd_op.reshape(%x, %shape)
// CHECK-NEXT: ops { {{.*}} parameter: "XShape" {{.*}} type: "reshape2" {{.*}} attrs { name: "shape" type: INTS ints: -1 ints: 2 ints: 3 }

// Attributes have the widths that Paddle declares.
%axis = pd_op.full(shape = [1], value = 2, dtype = i32)
%best = pd_op.argmax(%cube, %axis)
// CHECK-NEXT: ops { {{.*}} type: "arg_max" attrs { name: "axis" type: LONG l: 2 }

// A computed one goes to a slot, and the output's variable has the output's name.
%sizes = pd_op.shape(%best)
%half = pd_op.full(shape = [1], value = 0.5)
%y = pd_op.full_with_tensor(%half, %sizes)
pd_op.fetch(%y, name = "halves", col = 0)
// CHECK-NEXT: ops { {{.*}} type: "shape"
// CHECK-NEXT: ops { inputs { parameter: "ShapeTensor" arguments: "shape.tmp_0" } inputs { parameter: "ShapeTensorList" } inputs { parameter: "ValueTensor" } outputs { parameter: "Out" arguments: "halves" } type: "fill_constant"
// CHECK-NEXT: ops { inputs { parameter: "X" arguments: "halves" } {{.*}} type: "fetch"
