// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%row = pd_builtin.constant(values = [0, 8, 24], shape = [1, 1, 1, 3])
%size = pd_op.full_int_array(value = [1, 6], dtype = i32)

%nearest = pd_op.nearest_interp(%row, out_size = %size)
%centres = pd_op.bilinear_interp(%row, out_h = 1, out_w = 6)
%origins = pd_op.bilinear_interp(%row, out_h = 1, out_w = 6, align_mode = 1)
%corners = pd_op.bilinear_interp(%row, out_h = 1, out_w = 5, align_corners = true)
// A scale spaces the pixels, even where the size that it gives is rounded down.
%scaled = pd_op.bilinear_interp(%row, scale = [1.0, 1.6], align_mode = 1)
%cubic = pd_op.bicubic_interp(%row, out_h = 1, out_w = 5, align_corners = true)

// A lone pixel comes from the start of an image, but from the middle of a line.
%line = pd_builtin.constant(values = [0, 8, 24], shape = [1, 1, 3])
%start = pd_op.bilinear_interp(%row, out_h = 1, out_w = 1)
%middle = pd_op.linear_interp(%line, out_w = 1)

%cube = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6, 7, 8], shape = [1, 1, 2, 2, 2])
%volume = pd_op.trilinear_interp(%cube, out_d = 3, out_h = 1, out_w = 2, align_corners = true)
%blocks = pd_op.nearest_interp(%cube, scale = [2.0, 0.5, 0.5])

pd_op.fetch(%nearest, name = "nearest", col = 0)
pd_op.fetch(%centres, name = "centres", col = 1)
pd_op.fetch(%origins, name = "origins", col = 2)
pd_op.fetch(%corners, name = "corners", col = 3)
pd_op.fetch(%scaled, name = "scaled", col = 4)
pd_op.fetch(%cubic, name = "cubic", col = 5)
pd_op.fetch(%start, name = "start", col = 6)
pd_op.fetch(%middle, name = "middle", col = 7)
pd_op.fetch(%volume, name = "volume", col = 8)
pd_op.fetch(%blocks, name = "blocks", col = 9)
// CHECK{LITERAL}: nearest: float32[1, 1, 1, 6] = [[[[0, 0, 8, 8, 24, 24]]]]
// CHECK-NEXT{LITERAL}: centres: float32[1, 1, 1, 6] = [[[[0, 2, 6, 12, 20, 24]]]]
// CHECK-NEXT{LITERAL}: origins: float32[1, 1, 1, 6] = [[[[0, 4, 8, 16, 24, 24]]]]
// CHECK-NEXT{LITERAL}: corners: float32[1, 1, 1, 5] = [[[[0, 4, 8, 16, 24]]]]
// CHECK-NEXT{LITERAL}: scaled: float32[1, 1, 1, 4] = [[[[0, 5, 12, 22]]]]
// CHECK-NEXT{LITERAL}: cubic: float32[1, 1, 1, 5] = [[[[0, 2.5, 8, 16.75, 24]]]]
// CHECK-NEXT{LITERAL}: start: float32[1, 1, 1, 1] = [[[[0]]]]
// CHECK-NEXT{LITERAL}: middle: float32[1, 1, 1] = [[[8]]]
// CHECK-NEXT{LITERAL}: volume: float32[1, 1, 3, 1, 2] = [[[[[1, 2]], [[3, 4]], [[5, 6]]]]]
// CHECK-NEXT{LITERAL}: blocks: float32[1, 1, 4, 1, 1] = [[[[[1]], [[1]], [[5]], [[5]]]]]
