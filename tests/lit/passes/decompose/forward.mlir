// RUN: xpir-opt %s -p decompose | filecheck %s
// RUN: xpir-opt %s -p 'decompose{keep=silu,cumprod}' | filecheck %s --check-prefix=KEEP
// RUN: not xpir-opt %s -p 'decompose{keep=sliu}' 2>&1 | filecheck %s --check-prefix=TYPO

// TYPO: decompose: there is no op 'pd_op.sliu'

// The parts of an op are decomposed in turn, unless they are kept.
%x = pd_op.data(name = "x", shape = [-1, 4])
%gated = pd_op.swiglu(%x, y = %x)
pd_op.fetch(%gated, name = "gated", col = 0)
// CHECK:      %[[GATE:.*]] = pd_op.sigmoid(%x)
// CHECK-NEXT: %[[OPEN:.*]] = pd_op.multiply(%x, %[[GATE]])
// CHECK-NEXT: %gated = pd_op.multiply(%[[OPEN]], %x)
// KEEP:       %[[OPEN:.*]] = pd_op.silu(%x)
// KEEP-NEXT:  %gated = pd_op.multiply(%[[OPEN]], %x)

// A low-precision op still rounds once.
%h = pd_op.data(name = "h", shape = [4], dtype = f16)
%shrunk = pd_op.tanh_shrink(%h)
pd_op.fetch(%shrunk, name = "shrunk", col = 1)
// CHECK:      %[[WIDE:.*]] = pd_op.cast(%h, dtype = f32)
// CHECK-NEXT: %[[TANH:.*]] = pd_op.tanh(%[[WIDE]])
// CHECK-NEXT: %[[REST:.*]] = pd_op.subtract(%[[WIDE]], %[[TANH]])
// CHECK-NEXT: %shrunk = pd_op.cast(%[[REST]], dtype = f16)

// One that is a single op needs no casts.
%squared = pd_op.square(%h)
pd_op.fetch(%squared, name = "squared", col = 2)
// CHECK: %squared = pd_op.multiply(%h, %h) : tensor<4xf16>

// A scan along a dynamic size is a loop.
%products = pd_op.cumprod(%x, dim = 0)
pd_op.fetch(%products, name = "products", col = 3)
// CHECK: pd_op.while
// KEEP:  %products = pd_op.cumprod(%x, dim = 0)
