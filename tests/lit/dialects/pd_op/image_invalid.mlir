// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%x = pd_op.data(name = "x", shape = [1, 4, 5, 5])
%w = pd_op.data(name = "w", shape = [2, 3, 1, 1])
// expected-error @below {{the input's channels must be the filter's second size}}
%y = pd_op.conv2d(%x, %w)

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 2, 2, 2])
%w = pd_op.data(name = "w", shape = [1, 1, 3, 1, 1])
// expected-error @below {{the window must fit in the padded image}}
%y = pd_op.conv3d(%x, %w)

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 2, 2])
%w = pd_op.data(name = "w", shape = [1, 1, 1, 1])
// expected-error @below {{'offset' needs two channels}}
%y = pd_op.deformable_conv(%x, %x, %w)

// -----
%x = pd_op.data(name = "x", shape = [1, 4, 3])
// expected-error @below {{'x' must have a column for each position}}
%y = pd_op.fold(%x, kernel_sizes = [2, 2], output_sizes = [3, 3])

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 4, 4, 4])
// expected-error @below {{a positive size for each spatial axis}}
%y = pd_op.pool3d(%x, kernel_size = [2, 2], pooling_type = "avg", adaptive = true)

// -----
%x = pd_op.data(name = "x", shape = [1, 4, 2, 2])
%w = pd_op.data(name = "w", shape = [3])
// expected-error @below {{an element for each normalised feature}}
%y, %m, %v = pd_op.instance_norm(%x, scale = %w)

// -----
%x = pd_op.data(name = "x", shape = [1, 4, 2, 2])
// expected-error @below {{'n' must be positive and odd}}
%y, %mid = pd_op.lrn(%x, n = 2)

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 2, 2])
// expected-error @below {{the result's sizes must be positive}}
%y = pd_op.bicubic_interp(%x, scale = [0.25, 1.0])

// -----
%x = pd_op.data(name = "x", shape = [1, 6, 2, 2])
// expected-error @below {{the factor's square must divide the channels}}
%y = pd_op.pixel_shuffle(%x, upscale_factor = 2)

// -----
%x = pd_op.data(name = "x", shape = [2, 1, 4, 4])
%w = pd_op.data(name = "w", shape = [3, 4])
// expected-error @below {{a batch of images needs 'boxes_num'}}
%y = pd_op.roi_align(%x, %w)

// -----
%x = pd_op.data(name = "x", shape = [1, 5, 6])
%w = pd_op.data(name = "w", shape = [1, 2, 5])
// expected-error @below {{'bboxes' must have four coordinates for each box}}
%y, %i, %n = pd_op.multiclass_nms3(%x, %w, score_threshold = 0.5, nms_top_k = 9, keep_top_k = 9)

// -----
%a = pd_op.data(name = "a", shape = [1, 2, 4, 4])
%b = pd_op.data(name = "b", shape = [3, 1, 1, 1])
// expected-error @below {{'groups' must divide the filter's first size}}
pd_op.conv2d(%a, %b, groups = 2)

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 4, 4])
%b = pd_op.data(name = "b", shape = [1, 1, 1, 1])
%ints = pd_op.full_int_array(value = [4])
// expected-error @below {{must be empty or cover the spatial axes}}
pd_op.conv2d_transpose(%a, %b, %ints)

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 4, 4])
// expected-error @below {{'paddings' must be [top, left, bottom, right]}}
pd_op.unfold(%a, kernel_sizes = [2, 2], paddings = [0, 0])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 4, 4])
%b = pd_op.data(name = "b", shape = [1, 1, 1, 1])
// expected-error @below {{the window needs a size, a stride and a padding}}
pd_op.conv2d(%a, %b, strides = [1])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 4, 4])
%b = pd_op.data(name = "b", shape = [1, 1, 1, 1])
// expected-error @below {{strides and dilations must be positive}}
pd_op.conv2d(%a, %b, strides = [1, 0])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 4, 4])
%b = pd_op.data(name = "b", shape = [1, 1, 1, 1])
// expected-error @below {{paddings must not be negative}}
pd_op.conv2d(%a, %b, paddings = [-1, 0])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2])
%b = pd_op.data(name = "b", shape = [1, 3, 8, 8])
// expected-error @below {{'variances' must have four numbers}}
pd_op.prior_box(%a, %b, min_sizes = [2.0], variances = [1.0])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2])
%b = pd_op.data(name = "b", shape = [1, 3, 8, 8])
// expected-error @below {{it needs 'min_sizes'}}
pd_op.prior_box(%a, %b, min_sizes = [], variances = [])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2])
%b = pd_op.data(name = "b", shape = [1, 3, 8, 8])
// expected-error @below {{sizes and aspect ratios must be positive}}
pd_op.prior_box(%a, %b, min_sizes = [0.0], variances = [])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2])
// expected-error @below {{'stride' must be [width, height]}}
pd_op.anchor_generator(%a, anchor_sizes = [], aspect_ratios = [], variances = [], stride = [])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2])
// expected-error @below {{aspect ratios and strides must be positive}}
pd_op.anchor_generator(%a, anchor_sizes = [0.0], aspect_ratios = [1.0], variances = [])

// -----
%a = pd_op.data(name = "a", shape = [2, 4])
%b = pd_op.data(name = "b", shape = [3, 4])
// expected-error @below {{'variance' must be empty or have four numbers}}
pd_op.box_coder(%a, %b, variance = [1.0])

// -----
%a = pd_op.data(name = "a", shape = [2, 4])
%b = pd_op.data(name = "b", shape = [3, 4])
// expected-error @below {{it takes 'prior_box_var' or 'variance', not both}}
pd_op.box_coder(%a, %b, prior_box_var = %a, variance = [1.0, 1.0, 1.0, 1.0])

// -----
%a = pd_op.data(name = "a", shape = [1, 6, 2, 2])
%b = pd_op.data(name = "b", shape = [1, 2], dtype = i32)
// expected-error @below {{'anchors' must be pairs of sizes}}
pd_op.yolo_box(%a, %b, anchors = [1])

// -----
%a = pd_op.data(name = "a", shape = [1, 6, 2, 2])
%b = pd_op.data(name = "b", shape = [1, 2], dtype = i32)
// expected-error @below {{'class_num' must be positive}}
pd_op.yolo_box(%a, %b, anchors = [1, 1], class_num = 0)

// -----
%a = pd_op.data(name = "a", shape = [2, 4])
// expected-error @below {{'threshold' must be between 0 and 1}}
pd_op.nms(%a, threshold = 2.0)

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 1, 1])
%b = pd_op.data(name = "b", shape = [1, 4, 1, 1])
%c = pd_op.data(name = "c", shape = [1, 1])
%d = pd_op.data(name = "d", shape = [1, 4])
// expected-error @below {{'im_shape' needs 2 numbers for each image}}
pd_op.generate_proposals(%a, %b, %c, %d, %d, pre_nms_top_n = 1, post_nms_top_n = 1,
    nms_thresh = 0.5, min_size = 1.0, eta = 1.0)

// -----
%a = pd_op.data(name = "a", shape = [2, 4])
// expected-error @below {{must be 1 to 64 levels}}
pd_op.distribute_fpn_proposals(%a, min_level = 3, max_level = 2, refer_level = 2, refer_scale = 1)

// -----
%a = pd_op.data(name = "a", shape = [2, 4])
// expected-error @below {{'refer_scale' must be positive}}
pd_op.distribute_fpn_proposals(%a, min_level = 2, max_level = 3, refer_level = 2, refer_scale = 0)

// -----
%a = pd_op.data(name = "a", shape = [2, 4])
%b = pd_op.data(name = "b", shape = [2, 1])
%list = pd_builtin.combine(%a, %a)
%list2 = pd_builtin.combine(%b)
// expected-error @below {{each level needs all operands}}
pd_op.collect_fpn_proposals(%list, %list2, post_nms_topn = 1)

// -----
%a = pd_op.data(name = "a", shape = [2, 4])
%b = pd_op.data(name = "b", shape = [2, 1])
%list = pd_builtin.combine(%a)
%list2 = pd_builtin.combine(%b)
// expected-error @below {{'post_nms_topn' must not be negative}}
pd_op.collect_fpn_proposals(%list, %list2, post_nms_topn = -1)

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2])
// expected-error @below {{scales must be finite}}
pd_op.nearest_interp(%a, scale = [inf, inf])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2])
// expected-error @below {{'scale' must cover the spatial axes}}
pd_op.nearest_interp(%a, scale = [2.0])

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 2, 2])
%ints = pd_op.full_int_array(value = [4])
// expected-error @below {{the result needs a size for each spatial axis}}
pd_op.nearest_interp(%a, out_size = %ints)

// -----
%a = pd_op.data(name = "a", shape = [1, 2, 2, 2])
%b = pd_op.data(name = "b", shape = [2], dtype = f64)
// expected-error @below {{parameters must have the type of 'x'}}
pd_op.affine_channel(%a, %b, %b)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'x' must have rank 2 to 5}}
pd_op.batch_norm(%a, %a, %a)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'x' must have rank 2 or more}}
pd_op.group_norm(%a, groups = 1)

// -----
%a = pd_op.data(name = "a", shape = [1, 3])
// expected-error @below {{'groups' must divide the channels}}
pd_op.group_norm(%a, groups = 2)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'x' must have rank 2 to 5}}
pd_op.instance_norm(%a)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'x' must have rank 2 or more}}
pd_op.affine_channel(%a, %a, %a)

// -----
%a = pd_op.data(name = "a", shape = [1, 4, 2, 2])
// expected-error @below {{'upscale_factor' must be positive}}
pd_op.pixel_shuffle(%a, upscale_factor = 0)

// -----
%a = pd_op.data(name = "a", shape = [2, 4, 2, 2])
// expected-error @below {{'shift_ratio' must be between 0 and 0.5}}
pd_op.temporal_shift(%a, seg_num = 2, shift_ratio = 0.75)

// -----
%a = pd_op.data(name = "a", shape = [1, 2, 3])
%ints = pd_op.full_int_array(value = [1, 2])
// expected-error @below {{'output_shape' must have 4 or 5 sizes}}
pd_op.affine_grid(%a, %ints)

// -----
%a = pd_op.data(name = "a", shape = [1, 1, 4, 4])
%b = pd_op.data(name = "b", shape = [2, 4])
// expected-error @below {{the pooled sizes and scale must be positive}}
pd_op.roi_align(%a, %b, pooled_height = 0)
