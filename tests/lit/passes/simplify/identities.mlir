// RUN: xpir-opt %s -p remove-identities,clean-casts | filecheck %s
// RUN: xpir-opt %s -p 'clean-casts{round_trips=true}' | filecheck %s --check-prefix TRIPS

%x = pd_op.data(name = "x", shape = [2, 3])
%p = pd_op.full(shape = [1], value = 0.25)
%idle:2 = pd_op.dropout(%x, p = %p, is_test = true, mode = "upscale_in_train")
%scaled:2 = pd_op.dropout(%idle#0, p = %p, is_test = true)
%low = pd_op.cast(%scaled#0, dtype = f16)
%wide = pd_op.cast(%low, dtype = f32)
%moved = pd_op.transpose(%wide, perm = [1, 0])
%narrow = pd_op.cast(%moved, dtype = f16)
pd_op.fetch(%wide, name = "wide", col = 0)
pd_op.fetch(%narrow, name = "narrow", col = 1)

// CHECK:      %[[KEPT:.*]] = pd_op.full(shape = [1], value = 0.75
// CHECK-NEXT: %[[SCALED:.*]] = pd_op.scale(%x, %[[KEPT]])
// CHECK-NEXT: %low = pd_op.cast(%[[SCALED]], dtype = f16)
// CHECK-NEXT: %wide = pd_op.cast(%low, dtype = f32)
// CHECK-NEXT: %narrow = pd_op.transpose(%low, perm = [1, 0]) : tensor<3x2xf16>

// TRIPS-NOT: dtype = f32
// TRIPS:     pd_op.fetch(%scaled{{.*}}, name = "wide"
