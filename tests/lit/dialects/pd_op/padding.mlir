// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 2], shape = [1, 2])
%nine = pd_op.full(shape = [1], value = 9.0, dtype = f32)
%line = pd_builtin.constant(values = [1, 2, 3], shape = [1, 1, 1, 1, 3])
%widths = pd_op.full_int_array(value = [2, 1, 0, 0, 0, 0])
%cut = pd_op.full_int_array(value = [-1, 1, 0, 0, 0, 0])
%front = pd_op.full_int_array(value = [0, 0, 0, 0, 1, 0])

%padded = pd_op.pad(%x, %nine, paddings = [1, 0, 0, 1])
%constant = pd_op.pad3d(%line, %widths, pad_value = 9.0)
%reflected = pd_op.pad3d(%line, %widths, mode = "reflect")
%replicated = pd_op.pad3d(%line, %widths, mode = "replicate")
%wrapped = pd_op.pad3d(%line, %widths, mode = "circular")
%shifted = pd_op.pad3d(%line, %cut)
%deeper = pd_op.pad3d(%line, %front, data_format = "NDHWC")

pd_op.fetch(%padded, name = "padded", col = 0)
// CHECK{LITERAL}: padded: float32[2, 3] = [[9, 9, 9], [1, 2, 9]]
pd_op.fetch(%constant, name = "constant", col = 1)
// CHECK{LITERAL}: constant: float32[1, 1, 1, 1, 6] = [[[[[9, 9, 1, 2, 3, 9]]]]]
pd_op.fetch(%reflected, name = "reflected", col = 2)
// CHECK{LITERAL}: reflected: float32[1, 1, 1, 1, 6] = [[[[[3, 2, 1, 2, 3, 2]]]]]
pd_op.fetch(%replicated, name = "replicated", col = 3)
// CHECK{LITERAL}: replicated: float32[1, 1, 1, 1, 6] = [[[[[1, 1, 1, 2, 3, 3]]]]]
pd_op.fetch(%wrapped, name = "wrapped", col = 4)
// CHECK{LITERAL}: wrapped: float32[1, 1, 1, 1, 6] = [[[[[2, 3, 1, 2, 3, 1]]]]]
pd_op.fetch(%shifted, name = "shifted", col = 5)
// CHECK{LITERAL}: shifted: float32[1, 1, 1, 1, 3] = [[[[[2, 3, 0]]]]]
pd_op.fetch(%deeper, name = "deeper", col = 6)
// CHECK{LITERAL}: deeper: float32[1, 2, 1, 1, 3] = [[[[[0, 0, 0]]], [[[1, 2, 3]]]]]
