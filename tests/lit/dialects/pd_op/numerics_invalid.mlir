// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%x = pd_op.data(name = "x", shape = [3])
// expected-error @below {{the operands must hold matrices}}
%q, %r = pd_op.qr(%x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{'x' must hold square matrices}}
%y = pd_op.cholesky(%x)

// -----
%x = pd_op.data(name = "x", shape = [2, 2])
%y = pd_op.data(name = "y", shape = [3, 1])
// expected-error @below {{each equation needs a right side}}
%z = pd_op.triangular_solve(%x, %y)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%v = pd_builtin.combine(%x)
// expected-error @below {{it needs two operands or more}}
%y = pd_op.multi_dot(%v)

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{'n' must lie between 0 and 170}}
%y = pd_op.polygamma(%x, n = -1)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{the axes must differ}}
%y, %i = pd_op.median(%x, axis = [1, -1])

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{'bins' must be positive}}
%y = pd_op.histogram(%x, bins = 0)

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{'min' must not exceed 'max'}}
%y = pd_op.histogram(%x, min = 1.0)

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{'lower' must not exceed 'upper'}}
%y, %n = pd_op.rrelu(%x, lower = 0.5)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{'p' must be positive}}
%y = pd_op.renorm(%x, p = 0.0, axis = 0, max_norm = 1.0)

// -----
%x = pd_op.data(name = "x", shape = [2])
// expected-error @below {{'weight' must have rank 2 or more}}
%y = pd_op.spectral_norm(%x, %x, %x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%i = pd_op.data(name = "i", shape = [2, 2], dtype = i64)
// expected-error @below {{indices must be a vector}}
%y, %n = pd_op.segment_pool(%x, %i)

// -----
%x = pd_op.data(name = "x", shape = [])
%i = pd_op.data(name = "i", shape = [2], dtype = i64)
// expected-error @below {{features must have a row for each item}}
%y = pd_op.send_uv(%x, %x, %i, %i)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%i = pd_op.data(name = "i", shape = [2], dtype = i64)
// expected-error @below {{'out_size' must hold one number}}
%y, %n = pd_op.send_u_recv(%x, %i, %i, %i)

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 4, 4])
// expected-error @below {{'norm_type' must not be 0}}
%y = pd_op.lp_pool2d(%x, kernel_size = [2, 2], norm_type = 0.0)

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 4, 4])
// expected-error @below {{'random_u' must lie between 0 and 1}}
%y, %i = pd_op.fractional_max_pool2d(%x, output_size = [2, 2], random_u = 1.0)

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 4, 4])
// expected-error @below {{it needs a positive size for each spatial axis}}
%y, %i = pd_op.fractional_max_pool2d(%x, output_size = [2])

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 4, 4])
// expected-error @below {{the windows must fit in the image}}
%y, %i = pd_op.fractional_max_pool2d(%x, output_size = [2, 5])

// -----
%x = pd_op.data(name = "x", shape = [1, 1, 4, 4])
%i = pd_op.data(name = "i", shape = [1, 1, 4, 4], dtype = i64)
%size = pd_op.data(name = "size", shape = [3], dtype = i64)
// expected-error @below {{it needs a size for each spatial axis}}
%y = pd_op.unpool(%x, %i, %size, ksize = [2, 2])

// -----
%x = pd_op.data(name = "x", shape = [4, 1, 3])
%label = pd_op.data(name = "label", shape = [1, 2], dtype = i64)
%n = pd_op.data(name = "n", shape = [1], dtype = i64)
// expected-error @below {{'blank' must be one of the classes}}
%y, %g = pd_op.warpctc(%x, %label, %n, %n, blank = 3)

// -----
%x = pd_op.data(name = "x", shape = [1, 7, 2, 2])
%box = pd_op.data(name = "box", shape = [1, 3, 4])
%label = pd_op.data(name = "label", shape = [1, 3], dtype = i64)
// expected-error @below {{'anchor_mask' must pick among the pairs in 'anchors'}}
%y, %a, %b = pd_op.yolo_loss(%x, %box, %label, anchors = [8, 8], anchor_mask = [1])

// -----
%x = pd_op.data(name = "x", shape = [1, 7, 2, 2])
%box = pd_op.data(name = "box", shape = [1, 3, 4])
%label = pd_op.data(name = "label", shape = [1, 3], dtype = i64)
// expected-error @below {{'class_num' must be positive}}
%y, %a, %b = pd_op.yolo_loss(%x, %box, %label, anchors = [8, 8], anchor_mask = [0], class_num = 0)
