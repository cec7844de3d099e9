// Ops offer their patterns by trait, so xDSL's canonicalize applies them too.
// RUN: xdsl-opt %s -p canonicalize,xpir-cse | filecheck %s
// RUN: xpir-opt %s -p canonicalize,cse | filecheck %s

%x = pd_op.data(name = "x", shape = [2, 3])
%y = pd_op.data(name = "y", shape = [2, 3])
%wide = pd_op.cast(%x, dtype = f64)
%narrow = pd_op.cast(%wide, dtype = f32)
%turned = pd_op.transpose(%narrow, perm = [1, 0])
%back = pd_op.transpose(%turned, perm = [1, 0])
%copy = pd_op.assign(%back)
%a = pd_op.add(%copy, %y)
%b = pd_op.add(%y, %x)
%c = pd_op.subtract(%a, %y)
%d = pd_op.subtract(%y, %b)
pd_op.fetch(%c, name = "c", col = 0)
pd_op.fetch(%d, name = "d", col = 1)

// Only a commutative op is merged with its mirror image.
// CHECK:      %y = pd_op.data
// CHECK-NEXT: %a = pd_op.add(%[[X:.*]], %y)
// CHECK-NEXT: %c = pd_op.subtract(%a, %y)
// CHECK-NEXT: %d = pd_op.subtract(%y, %a)
