// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s
// RUN: xpir-run %s -p 'auto-cast{level=O2},fold-constants' | filecheck %s
// RUN: xpir-opt %s -o %t.json && xpir-run %t.json | filecheck %s

%pairs = pd_builtin.constant(values = [3, 4, 0, -2], shape = [2, 2])
%signs = pd_builtin.constant(values = [-1.0, -0.0, 1.0], shape = [3])
%z = pd_op.as_complex(%pairs) : tensor<2xcomplex<f32>>
%re = pd_op.real(%z)
%im = pd_op.imag(%z)
%swapped = pd_op.complex(%im, %re)
%mirrored = pd_op.conj(%z)
%product = pd_op.multiply(%z, %mirrored)
%quotient = pd_op.divide(%product, %z)
%parts = pd_op.as_real(%quotient)
%size = pd_op.abs(%z) : tensor<2xf32>
%angle = pd_op.angle(%z)
%flat = pd_op.angle(%signs)
%narrowed = pd_op.cast(%z, dtype = f32)
%truth = pd_op.cast(%z, dtype = i1)
%wide = pd_op.cast(%re, dtype = complex128)

pd_op.fetch(%swapped, name = "swapped", col = 0)
// CHECK{LITERAL}: swapped: complex64[2] = [4+3j, -2+0j]
pd_op.fetch(%parts, name = "parts", col = 1)
// CHECK{LITERAL}: parts: float32[2, 2] = [[3, -4], [-0, 2]]
pd_op.fetch(%size, name = "size", col = 2)
// CHECK{LITERAL}: size: float32[2] = [5, 2]
pd_op.fetch(%angle, name = "angle", col = 3)
// CHECK{LITERAL}: angle: float32[2] = [0.927295, -1.5708]
pd_op.fetch(%flat, name = "flat", col = 4)
// CHECK{LITERAL}: flat: float32[3] = [3.14159, 0, 0]
pd_op.fetch(%narrowed, name = "narrowed", col = 5)
// CHECK{LITERAL}: narrowed: float32[2] = [3, 0]
pd_op.fetch(%truth, name = "truth", col = 6)
// CHECK{LITERAL}: truth: bool[2] = [true, true]
pd_op.fetch(%wide, name = "wide", col = 7)
// CHECK{LITERAL}: wide: complex128[2] = [3+0j, 0+0j]
