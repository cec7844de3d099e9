// RUN: xpir-opt %s -p 'legalize{target=json}' | filecheck %s

// A low-precision program is for a GPU, so nothing in it is kept away from oneDNN.
%x = pd_op.data(name = "x", shape = [1, 2, 4, 4], dtype = f16)
%wide = pd_op.cast(%x, dtype = f32)
%y = pd_op.bilinear_interp(%wide, out_h = 7, out_w = 7)
// CHECK: %y = pd_op.bilinear_interp(%wide, out_h = 7, out_w = 7) : tensor<1x2x7x7xf32>
