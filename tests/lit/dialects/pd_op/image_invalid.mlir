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
%x = pd_op.data(name = "x", shape = [1, 5, 8])
%w = pd_op.data(name = "w", shape = [1, 2, 5])
// expected-error @below {{'bboxes' must have four coordinates for each box}}
%y, %i, %n = pd_op.multiclass_nms3(%x, %w, score_threshold = 0.5, nms_top_k = 9, keep_top_k = 9)
