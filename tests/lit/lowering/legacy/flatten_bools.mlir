// RUN: xpir-opt %s -p 'legalize{target=pdmodel}' | filecheck %s

// CHECK:      pd_op.flatten({{.*}}) : tensor<?x3xi32>
// CHECK-NEXT: pd_op.cast({{.*}}) : tensor<?x3xi1>
%x = pd_op.data(name = "x", shape = [-1, 2, 3], dtype = i1)
%y = pd_op.flatten(%x, start_axis = 0)
pd_op.fetch(%y, name = "y", col = 0)
