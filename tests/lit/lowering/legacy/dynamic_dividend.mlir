// RUN: xpir-opt %s -p 'legalize{target=pdmodel}' | filecheck %s
// RUN: xpir-opt %s -p 'legalize{target=json paddle_version="3.0"}' | filecheck %s

// The predictor divides wrongly by a larger tensor, so a dividend that may be smaller is broadcast.
// CHECK:      %[[WHOLE:.*]] = pd_op.multiply(%x,
// CHECK-NEXT: pd_op.divide(%[[WHOLE]], %y)
%x = pd_op.data(name = "x", shape = [-1, 3])
%y = pd_op.data(name = "y", shape = [-1, 3])
%z = pd_op.divide(%x, %y)
pd_op.fetch(%z, name = "z", col = 0)
