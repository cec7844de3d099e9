// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6, 7, 8, 9], shape = [1, 1, 3, 3])
%two = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6, 7, 8], shape = [1, 2, 2, 2])
%filter = pd_builtin.constant(values = [1, 2, 0, -1], shape = [1, 1, 2, 2])
%pair = pd_builtin.constant(values = [1, 2, 0, -1], shape = [2, 1, 1, 2])
%no_size = pd_op.full_int_array(value = [])

%plain = pd_op.conv2d(%x, %filter)
// Four paddings are (top, bottom, left, right).
%dilated = pd_op.conv2d(%x, %filter, dilations = [2, 2], paddings = [0, 1, 1, 0])
%same = pd_op.conv2d(%x, %filter, strides = [2, 2], padding_algorithm = "SAME")
%depthwise = pd_op.depthwise_conv2d(%two, %pair, groups = 2)
%last = pd_op.conv2d(%two, %pair, groups = 2, data_format = "NHWC")

%spread = pd_op.conv2d_transpose(%filter, %filter, %no_size, strides = [1, 2], output_padding = [0, 1])
%size = pd_op.full_int_array(value = [2, 3])
%sized = pd_op.depthwise_conv2d_transpose(%two, %pair, %size, groups = 2, strides = [1, 2], paddings = [0, 1])

%cube = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6, 7, 8], shape = [1, 1, 2, 2, 2])
%depth = pd_builtin.constant(values = [2, -1], shape = [1, 1, 2, 1, 1])
%volume = pd_op.conv3d(%cube, %depth)
%deeper = pd_op.conv3d_transpose(%cube, %depth)

// One tap at each of four positions: the offsets are their y, then their x.
%one = pd_builtin.constant(values = [1], shape = [1, 1, 1, 1])
%offset = pd_builtin.constant(values = [0.5, 0, -2.5, 0, 0, 0.25, 0, 0.5], shape = [1, 2, 2, 2])
%moved = pd_op.deformable_conv(%x, %offset, %one, strides = [2, 2])
%masked = pd_op.deformable_conv(%x, %offset, %one, mask = %filter, strides = [2, 2])

%columns = pd_op.unfold(%x, kernel_sizes = [2, 2])
%folded = pd_op.fold(%columns, kernel_sizes = [2, 2], output_sizes = [3, 3])
// Here four paddings are (top, left, bottom, right).
%left = pd_op.unfold(%filter, kernel_sizes = [1, 1], paddings = [0, 1, 0, 0])

pd_op.fetch(%plain, name = "plain", col = 0)
pd_op.fetch(%dilated, name = "dilated", col = 1)
pd_op.fetch(%same, name = "same", col = 2)
pd_op.fetch(%depthwise, name = "depthwise", col = 3)
pd_op.fetch(%last, name = "last", col = 4)
pd_op.fetch(%spread, name = "spread", col = 5)
pd_op.fetch(%sized, name = "sized", col = 6)
pd_op.fetch(%volume, name = "volume", col = 7)
pd_op.fetch(%deeper, name = "deeper", col = 8)
pd_op.fetch(%moved, name = "moved", col = 9)
pd_op.fetch(%masked, name = "masked", col = 10)
pd_op.fetch(%columns, name = "columns", col = 11)
pd_op.fetch(%folded, name = "folded", col = 12)
pd_op.fetch(%left, name = "left", col = 13)
// CHECK{LITERAL}: plain: float32[1, 1, 2, 2] = [[[[0, 2], [6, 8]]]]
// CHECK-NEXT{LITERAL}: dilated: float32[1, 1, 2, 2] = [[[[-4, -2], [10, 16]]]]
// CHECK-NEXT{LITERAL}: same: float32[1, 1, 2, 2] = [[[[0, 3], [23, 9]]]]
// CHECK-NEXT{LITERAL}: depthwise: float32[1, 2, 2, 1] = [[[[5], [11]], [[-6], [-8]]]]
// CHECK-NEXT{LITERAL}: last: float32[1, 2, 1, 2] = [[[[7, -4]], [[19, -8]]]]
// CHECK-NEXT{LITERAL}: spread: float32[1, 1, 3, 5] = [[[[1, 2, 2, 4, 0], [0, -1, -1, -4, 0], [0, 0, 0, 1, 0]]]]
// CHECK-NEXT{LITERAL}: sized: float32[1, 2, 2, 3] = [[[[2, 2, 4], [6, 4, 8]], [[-5, 0, -6], [-7, 0, -8]]]]
// CHECK-NEXT{LITERAL}: volume: float32[1, 1, 1, 2, 2] = [[[[[-3, -2], [-1, 0]]]]]
// CHECK-NEXT{LITERAL}: deeper: float32[1, 1, 3, 2, 2] = [[[[[2, 4], [6, 8]], [[9, 10], [11, 12]], [[-5, -6], [-7, -8]]]]]
// CHECK-NEXT{LITERAL}: moved: float32[1, 1, 2, 2] = [[[[2.5, 2.25], [0.5, 4.5]]]]
// CHECK-NEXT{LITERAL}: masked: float32[1, 1, 2, 2] = [[[[2.5, 4.5], [0, -4.5]]]]
// CHECK-NEXT{LITERAL}: columns: float32[1, 4, 4] = [[[1, 2, 4, 5], [2, 3, 5, 6], [4, 5, 7, 8], [5, 6, 8, 9]]]
// CHECK-NEXT{LITERAL}: folded: float32[1, 1, 3, 3] = [[[[1, 4, 3], [8, 20, 12], [7, 16, 9]]]]
// CHECK-NEXT{LITERAL}: left: float32[1, 1, 6] = [[[0, 1, 2, 0, 0, -1]]]
