// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%deep = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6, 7, 8], shape = [1, 4, 1, 2])
%spread = pd_op.pixel_shuffle(%deep, upscale_factor = 2)
%gathered = pd_op.pixel_unshuffle(%spread, downscale_factor = 2)
%shuffled = pd_op.channel_shuffle(%deep, groups = 2)
%older = pd_op.shuffle_channel(%deep, group = 2)
%frames = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6, 7, 8], shape = [2, 4, 1, 1])
%shifted = pd_op.temporal_shift(%frames, seg_num = 2)

%x = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6, 7, 8, 9], shape = [1, 1, 3, 3])
%grid = pd_builtin.constant(values = [0, 0, 0.25, -1, 1.75, 1], shape = [1, 1, 3, 2])
%zeros = pd_op.grid_sample(%x, %grid)
%border = pd_op.grid_sample(%x, %grid, padding_mode = "border", mode = "nearest")
%reflected = pd_op.grid_sample(%x, %grid, padding_mode = "reflection", align_corners = false)
%theta = pd_builtin.constant(values = [2, 0, 1, 0, -1, 0], shape = [1, 2, 3])
%shape = pd_op.full_int_array(value = [1, 1, 2, 2])
%points = pd_op.affine_grid(%theta, %shape, align_corners = false)

%boxes = pd_builtin.constant(values = [0, 0, 2, 2, 1, 1, 5, 2], shape = [2, 4])
%count = pd_builtin.constant(values = [2], shape = [1], dtype = i32)
%aligned = pd_op.roi_align(%x, %boxes, boxes_num = %count, pooled_width = 2)
%pooled, %places = pd_op.roi_pool(%x, %boxes, boxes_num = %count, pooled_width = 2)
%by_bin = pd_op.psroi_pool(%deep, %boxes, boxes_num = %count, pooled_height = 2, output_channels = 2)

pd_op.fetch(%spread, name = "spread", col = 0)
pd_op.fetch(%gathered, name = "gathered", col = 1)
pd_op.fetch(%shuffled, name = "shuffled", col = 2)
pd_op.fetch(%older, name = "older", col = 3)
pd_op.fetch(%shifted, name = "shifted", col = 4)
pd_op.fetch(%zeros, name = "zeros", col = 5)
pd_op.fetch(%border, name = "border", col = 6)
pd_op.fetch(%reflected, name = "reflected", col = 7)
pd_op.fetch(%points, name = "points", col = 8)
pd_op.fetch(%aligned, name = "aligned", col = 9)
pd_op.fetch(%pooled, name = "pooled", col = 10)
pd_op.fetch(%places, name = "places", col = 11)
pd_op.fetch(%by_bin, name = "by_bin", col = 12)
// CHECK{LITERAL}: spread: float32[1, 1, 2, 4] = [[[[1, 3, 2, 4], [5, 7, 6, 8]]]]
// CHECK-NEXT{LITERAL}: gathered: float32[1, 4, 1, 2] = [[[[1, 2]], [[3, 4]], [[5, 6]], [[7, 8]]]]
// CHECK-NEXT{LITERAL}: shuffled: float32[1, 4, 1, 2] = [[[[1, 2]], [[5, 6]], [[3, 4]], [[7, 8]]]]
// CHECK-NEXT{LITERAL}: older: float32[1, 4, 1, 2] = [[[[1, 2]], [[5, 6]], [[3, 4]], [[7, 8]]]]
// CHECK-NEXT{LITERAL}: shifted: float32[2, 4, 1, 1] = [[[[0]], [[6]], [[3]], [[4]]], [[[1]], [[0]], [[7]], [[8]]]]
// CHECK-NEXT{LITERAL}: zeros: float32[1, 1, 1, 3] = [[[[5, 2.25, 2.25]]]]
// CHECK-NEXT{LITERAL}: border: float32[1, 1, 1, 3] = [[[[5, 2, 9]]]]
// CHECK-NEXT{LITERAL}: reflected: float32[1, 1, 1, 3] = [[[[5, 2.375, 8.375]]]]
// CHECK-NEXT{LITERAL}: points: float32[1, 2, 2, 2] = [[[[0, 0.5], [2, 0.5]], [[0, -0.5], [2, -0.5]]]]
// CHECK-NEXT{LITERAL}: aligned: float32[2, 1, 1, 2] = [[[[4.5, 5.5]]], [[[7.25, 0]]]]
// CHECK-NEXT{LITERAL}: pooled: float32[2, 1, 1, 2] = [[[[8, 9]]], [[[9, 0]]]]
// CHECK-NEXT{LITERAL}: places: int64[2, 1, 1, 2] = [[[[7, 8]]], [[[8, -1]]]]
// CHECK-NEXT{LITERAL}: by_bin: float32[2, 2, 2, 1] = [[[[1.5], [0]], [[5.5], [0]]], [[[0], [0]], [[0], [0]]]]
