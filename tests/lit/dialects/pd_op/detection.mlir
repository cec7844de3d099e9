// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%cell = pd_op.full(shape = [1, 1, 1, 1], value = 0.0)
%image = pd_op.full(shape = [1, 3, 16, 32], value = 0.0)
%priors, %v0 = pd_op.prior_box(%cell, %image, min_sizes = [4.0], max_sizes = [16.0], aspect_ratios = [4.0], variances = [1.0, 1.0, 2.0, 2.0])
%anchors, %variances = pd_op.anchor_generator(%cell, anchor_sizes = [32.0], aspect_ratios = [0.5, 1.0], variances = [1.0, 1.0, 2.0, 2.0])

%prior = pd_builtin.constant(values = [0, 0, 4, 8], shape = [1, 4])
%target = pd_builtin.constant(values = [1, 2, 5, 10], shape = [1, 4])
%encoded = pd_op.box_coder(%prior, target_box = %target, variance = [0.5, 0.5, 1.0, 1.0])
%decoded = pd_op.box_coder(%prior, target_box = %encoded, variance = [0.5, 0.5, 1.0, 1.0], code_type = "decode_center_size")
%info = pd_builtin.constant(values = [16, 8, 2], shape = [1, 3])
%clipped = pd_op.box_clip(%target, %info)

// The second anchor's confidence is below the threshold.
%head = pd_builtin.constant(values = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -9, 0], shape = [1, 12, 1, 1])
%extent = pd_builtin.constant(values = [32, 64], shape = [1, 2], dtype = i32)
%yolo, %yolo_scores = pd_op.yolo_box(%head, %extent, anchors = [8, 48, 4, 4])

// The first two boxes overlap by a half.
%boxes = pd_builtin.constant(values = [0, 0, 4, 4, 0, 0, 4, 2, 8, 8, 24, 24], shape = [3, 4])
%kept = pd_op.nms(%boxes, threshold = 0.4)
%batch = pd_builtin.constant(values = [0, 0, 4, 4, 0, 0, 4, 2, 8, 8, 24, 24], shape = [1, 3, 4])
%scores = pd_builtin.constant(values = [0.5, 0.25, 0, 0.5, 0.75, 0.125], shape = [1, 2, 3])
%found, %index, %count = pd_op.multiclass_nms3(%batch, %scores, score_threshold = 0.2, nms_top_k = -1, keep_top_k = -1, background_label = -1)
%nothing, %i1, %zero = pd_op.multiclass_nms3(%batch, %scores, score_threshold = 0.9, nms_top_k = -1, keep_top_k = -1)
%decayed, %i2, %c2 = pd_op.matrix_nms(%batch, %scores, score_threshold = 0.0, nms_top_k = -1, keep_top_k = 2)

%objectness = pd_builtin.constant(values = [0.5, 0.25, 0.75], shape = [1, 3, 1, 1])
%still = pd_op.full(shape = [1, 12, 1, 1], value = 0.0)
%ones = pd_op.full(shape = [3, 4], value = 1.0)
%size = pd_builtin.constant(values = [20, 30], shape = [1, 2])
%rois, %probabilities, %c3 = pd_op.generate_proposals(%objectness, %still, %size, %boxes, %ones, pre_nms_top_n = 3, post_nms_top_n = 3, nms_thresh = 0.4, min_size = 4.0)
// Before the image was doubled, the small boxes were smaller than `min_size`.
%doubled = pd_builtin.constant(values = [20, 30, 2], shape = [1, 3])
%older, %p4, %c4 = pd_op.legacy_generate_proposals(%objectness, %still, %doubled, %boxes, %ones, pre_nms_top_n = 3, post_nms_top_n = 3, nms_thresh = 0.4, min_size = 4.0)

%levels, %counts, %restore = pd_op.distribute_fpn_proposals(%rois, rois_num = %c3, min_level = 2, max_level = 3, refer_level = 3, refer_scale = 8)
%small, %large = pd_builtin.split(%levels)
%low = pd_builtin.constant(values = [0.25], shape = [1, 1])
%high = pd_builtin.constant(values = [0.5], shape = [1, 1])
%by_level = pd_builtin.combine(%low, %high)
%collected, %c5 = pd_op.collect_fpn_proposals(%levels, %by_level, multi_level_rois_num = %counts, post_nms_topn = 1)

pd_op.fetch(%priors, name = "priors", col = 0)
pd_op.fetch(%anchors, name = "anchors", col = 1)
pd_op.fetch(%variances, name = "variances", col = 2)
pd_op.fetch(%encoded, name = "encoded", col = 3)
pd_op.fetch(%decoded, name = "decoded", col = 4)
pd_op.fetch(%clipped, name = "clipped", col = 5)
pd_op.fetch(%yolo, name = "yolo", col = 6)
pd_op.fetch(%yolo_scores, name = "yolo_scores", col = 7)
pd_op.fetch(%kept, name = "kept", col = 8)
pd_op.fetch(%found, name = "found", col = 9)
pd_op.fetch(%index, name = "index", col = 10)
pd_op.fetch(%count, name = "count", col = 11)
pd_op.fetch(%nothing, name = "nothing", col = 12)
pd_op.fetch(%zero, name = "zero", col = 13)
pd_op.fetch(%decayed, name = "decayed", col = 14)
pd_op.fetch(%rois, name = "rois", col = 15)
pd_op.fetch(%probabilities, name = "probabilities", col = 16)
pd_op.fetch(%older, name = "older", col = 17)
pd_op.fetch(%small, name = "small", col = 18)
pd_op.fetch(%restore, name = "restore", col = 19)
pd_op.fetch(%collected, name = "collected", col = 20)
// CHECK{LITERAL}: priors: float32[1, 1, 4, 4] = [[[[0.4375, 0.375, 0.5625, 0.625], [0.375, 0.4375, 0.625, 0.5625], [0.46875, 0.25, 0.53125, 0.75], [0.375, 0.25, 0.625, 0.75]]]]
// CHECK-NEXT{LITERAL}: anchors: float32[1, 1, 2, 4] = [[[[-15, -4, 30, 19], [-8, -8, 23, 23]]]]
// CHECK-NEXT{LITERAL}: variances: float32[1, 1, 2, 4] = [[[[1, 1, 2, 2], [1, 1, 2, 2]]]]
// CHECK-NEXT{LITERAL}: encoded: float32[1, 1, 4] = [[[0.5, 0.5, 0, 0]]]
// CHECK-NEXT{LITERAL}: decoded: float32[1, 1, 4] = [[[1, 2, 5, 10]]]
// CHECK-NEXT{LITERAL}: clipped: float32[1, 4] = [[1, 2, 3, 7]]
// CHECK-NEXT{LITERAL}: yolo: float32[1, 2, 4] = [[[24, 0, 40, 31], [0, 0, 0, 0]]]
// CHECK-NEXT{LITERAL}: yolo_scores: float32[1, 2, 1] = [[[0.25], [0]]]
// CHECK-NEXT{LITERAL}: kept: int64[2] = [0, 2]
// CHECK-NEXT{LITERAL}: found: float32[2, 6] = [[0, 0.5, 0, 0, 4, 4], [1, 0.75, 0, 0, 4, 2]]
// CHECK-NEXT{LITERAL}: index: int32[2, 1] = [[0], [1]]
// CHECK-NEXT{LITERAL}: count: int32[1] = [2]
// CHECK-NEXT{LITERAL}: nothing: float32[0, 6] = []
// CHECK-NEXT{LITERAL}: zero: int32[1] = [0]
// CHECK-NEXT{LITERAL}: decayed: float32[2, 6] = [[1, 0.75, 0, 0, 4, 2], [1, 0.25, 0, 0, 4, 4]]
// CHECK-NEXT{LITERAL}: rois: float32[2, 4] = [[8, 8, 24, 19], [0, 0, 4, 4]]
// CHECK-NEXT{LITERAL}: probabilities: float32[2, 1] = [[0.75], [0.5]]
// CHECK-NEXT{LITERAL}: older: float32[1, 4] = [[8, 8, 24, 19]]
// CHECK-NEXT{LITERAL}: small: float32[1, 4] = [[0, 0, 4, 4]]
// CHECK-NEXT{LITERAL}: restore: int32[2, 1] = [[1], [0]]
// CHECK-NEXT{LITERAL}: collected: float32[1, 4] = [[8, 8, 24, 19]]
