// RUN: %roundtrip
// RUN: xpir-run %s

// The signature of each gradient op, and a run on random inputs. The verifier holds the stated result
// types against the inferred ones. Values are tested against finite differences in test_gradient_rules.py.

// An input is named for its element type and shape, a constant for its numbers.
%b4 = pd_op.data(name = "b4", shape = [4], dtype = i1)
%c0 = pd_op.full_int_array(value = [0])
%c0_2 = pd_op.full_int_array(value = [0, 2])
%c0p0 = pd_op.full(shape = [1], value = 0.0)
%c0p25 = pd_op.full(shape = [1], value = 0.25)
%c0p5 = pd_op.full(shape = [1], value = 0.5)
%c0p75 = pd_op.full(shape = [1], value = 0.75)
%c1 = pd_op.full_int_array(value = [1])
%c11_12 = pd_op.full_int_array(value = [11, 12])
%c1_1 = pd_op.full_int_array(value = [1, 1])
%c1_m1 = pd_op.full_int_array(value = [1, -1])
%c1_m2 = pd_op.full_int_array(value = [1, -2])
%c2 = pd_op.full_int_array(value = [2])
%c2_1_0_1_1_0 = pd_op.full_int_array(value = [2, 1, 0, 1, 1, 0])
%c2_1_2 = pd_op.full_int_array(value = [2, 1, 2])
%c2_1_3_4 = pd_op.full_int_array(value = [2, 1, 3, 4])
%c2_2 = pd_op.full_int_array(value = [2, 2])
%c2_m1_4 = pd_op.full_int_array(value = [2, -1, 4])
%c3 = pd_op.full_int_array(value = [3])
%c3_0 = pd_op.full_int_array(value = [3, 0])
%c4 = pd_op.full_int_array(value = [4])
%cm0p5 = pd_op.full(shape = [1], value = -0.5)
%cm1 = pd_op.full_int_array(value = [-1])
%cm2 = pd_op.full_int_array(value = [-2])
%f = pd_op.data(name = "f", shape = [])
%f1 = pd_op.data(name = "f1", shape = [1])
%f12 = pd_op.data(name = "f12", shape = [12])
%f1x1x2x12 = pd_op.data(name = "f1x1x2x12", shape = [1, 1, 2, 12])
%f1x2 = pd_op.data(name = "f1x2", shape = [1, 2])
%f1x2x2x2x3 = pd_op.data(name = "f1x2x2x2x3", shape = [1, 2, 2, 2, 3])
%f1x2x2x2x5 = pd_op.data(name = "f1x2x2x2x5", shape = [1, 2, 2, 2, 5])
%f1x2x2x5x4 = pd_op.data(name = "f1x2x2x5x4", shape = [1, 2, 2, 5, 4])
%f1x2x2x8x4 = pd_op.data(name = "f1x2x2x8x4", shape = [1, 2, 2, 8, 4])
%f1x2x3 = pd_op.data(name = "f1x2x3", shape = [1, 2, 3])
%f1x2x3x4x4 = pd_op.data(name = "f1x2x3x4x4", shape = [1, 2, 3, 4, 4])
%f1x2x4x2x4 = pd_op.data(name = "f1x2x4x2x4", shape = [1, 2, 4, 2, 4])
%f1x2x4x5x7 = pd_op.data(name = "f1x2x4x5x7", shape = [1, 2, 4, 5, 7])
%f1x3x1x4 = pd_op.data(name = "f1x3x1x4", shape = [1, 3, 1, 4])
%f1x4 = pd_op.data(name = "f1x4", shape = [1, 4])
%f1x6x2x2 = pd_op.data(name = "f1x6x2x2", shape = [1, 6, 2, 2])
%f1x9 = pd_op.data(name = "f1x9", shape = [1, 9])
%f2 = pd_op.data(name = "f2", shape = [2])
%f2x16x18 = pd_op.data(name = "f2x16x18", shape = [2, 16, 18])
%f2x16x4x5 = pd_op.data(name = "f2x16x4x5", shape = [2, 16, 4, 5])
%f2x1x10x12 = pd_op.data(name = "f2x1x10x12", shape = [2, 1, 10, 12])
%f2x1x2 = pd_op.data(name = "f2x1x2", shape = [2, 1, 2])
%f2x2 = pd_op.data(name = "f2x2", shape = [2, 2])
%f2x20x6 = pd_op.data(name = "f2x20x6", shape = [2, 20, 6])
%f2x2x2 = pd_op.data(name = "f2x2x2", shape = [2, 2, 2])
%f2x2x2x2x3 = pd_op.data(name = "f2x2x2x2x3", shape = [2, 2, 2, 2, 3])
%f2x2x3 = pd_op.data(name = "f2x2x3", shape = [2, 2, 3])
%f2x2x3x4 = pd_op.data(name = "f2x2x3x4", shape = [2, 2, 3, 4])
%f2x2x4 = pd_op.data(name = "f2x2x4", shape = [2, 2, 4])
%f2x2x5x6 = pd_op.data(name = "f2x2x5x6", shape = [2, 2, 5, 6])
%f2x2x6 = pd_op.data(name = "f2x2x6", shape = [2, 2, 6])
%f2x2x7 = pd_op.data(name = "f2x2x7", shape = [2, 2, 7])
%f2x3 = pd_op.data(name = "f2x3", shape = [2, 3])
%f2x3x1 = pd_op.data(name = "f2x3x1", shape = [2, 3, 1])
%f2x3x2 = pd_op.data(name = "f2x3x2", shape = [2, 3, 2])
%f2x3x3x2 = pd_op.data(name = "f2x3x3x2", shape = [2, 3, 3, 2])
%f2x3x4 = pd_op.data(name = "f2x3x4", shape = [2, 3, 4])
%f2x3x4x2 = pd_op.data(name = "f2x3x4x2", shape = [2, 3, 4, 2])
%f2x3x4x8 = pd_op.data(name = "f2x3x4x8", shape = [2, 3, 4, 8])
%f2x3x5 = pd_op.data(name = "f2x3x5", shape = [2, 3, 5])
%f2x3x8 = pd_op.data(name = "f2x3x8", shape = [2, 3, 8])
%f2x4 = pd_op.data(name = "f2x4", shape = [2, 4])
%f2x4x11x12 = pd_op.data(name = "f2x4x11x12", shape = [2, 4, 11, 12])
%f2x4x2 = pd_op.data(name = "f2x4x2", shape = [2, 4, 2])
%f2x4x2x3 = pd_op.data(name = "f2x4x2x3", shape = [2, 4, 2, 3])
%f2x4x3x3 = pd_op.data(name = "f2x4x3x3", shape = [2, 4, 3, 3])
%f2x4x4x5 = pd_op.data(name = "f2x4x4x5", shape = [2, 4, 4, 5])
%f2x4x5x3 = pd_op.data(name = "f2x4x5x3", shape = [2, 4, 5, 3])
%f2x4x5x6 = pd_op.data(name = "f2x4x5x6", shape = [2, 4, 5, 6])
%f2x4x7x4 = pd_op.data(name = "f2x4x7x4", shape = [2, 4, 7, 4])
%f2x6 = pd_op.data(name = "f2x6", shape = [2, 6])
%f2x6x9x12 = pd_op.data(name = "f2x6x9x12", shape = [2, 6, 9, 12])
%f2x8x4x5 = pd_op.data(name = "f2x8x4x5", shape = [2, 8, 4, 5])
%f2x8x8 = pd_op.data(name = "f2x8x8", shape = [2, 8, 8])
%f2x9 = pd_op.data(name = "f2x9", shape = [2, 9])
%f3 = pd_op.data(name = "f3", shape = [3])
%f30 = pd_op.data(name = "f30", shape = [30])
%f3x1 = pd_op.data(name = "f3x1", shape = [3, 1])
%f3x2 = pd_op.data(name = "f3x2", shape = [3, 2])
%f3x2x2x1 = pd_op.data(name = "f3x2x2x1", shape = [3, 2, 2, 1])
%f3x2x4 = pd_op.data(name = "f3x2x4", shape = [3, 2, 4])
%f3x3 = pd_op.data(name = "f3x3", shape = [3, 3])
%f3x4 = pd_op.data(name = "f3x4", shape = [3, 4])
%f3x4x2 = pd_op.data(name = "f3x4x2", shape = [3, 4, 2])
%f3x4x2x3 = pd_op.data(name = "f3x4x2x3", shape = [3, 4, 2, 3])
%f3x4x3x2 = pd_op.data(name = "f3x4x3x2", shape = [3, 4, 3, 2])
%f3x5 = pd_op.data(name = "f3x5", shape = [3, 5])
%f3x6 = pd_op.data(name = "f3x6", shape = [3, 6])
%f3x8 = pd_op.data(name = "f3x8", shape = [3, 8])
%f3x9 = pd_op.data(name = "f3x9", shape = [3, 9])
%f4 = pd_op.data(name = "f4", shape = [4])
%f4x1x2x2 = pd_op.data(name = "f4x1x2x2", shape = [4, 1, 2, 2])
%f4x1x3x3 = pd_op.data(name = "f4x1x3x3", shape = [4, 1, 3, 3])
%f4x2 = pd_op.data(name = "f4x2", shape = [4, 2])
%f4x2x2 = pd_op.data(name = "f4x2x2", shape = [4, 2, 2])
%f4x2x2x2 = pd_op.data(name = "f4x2x2x2", shape = [4, 2, 2, 2])
%f4x2x3 = pd_op.data(name = "f4x2x3", shape = [4, 2, 3])
%f4x3x3x2 = pd_op.data(name = "f4x3x3x2", shape = [4, 3, 3, 2])
%f4x4 = pd_op.data(name = "f4x4", shape = [4, 4])
%f4x7 = pd_op.data(name = "f4x7", shape = [4, 7])
%f5 = pd_op.data(name = "f5", shape = [5])
%f5x4 = pd_op.data(name = "f5x4", shape = [5, 4])
%f5x4x2 = pd_op.data(name = "f5x4x2", shape = [5, 4, 2])
%f8 = pd_op.data(name = "f8", shape = [8])
%i2 = pd_op.data(name = "i2", shape = [2], dtype = i64)
%i2x2 = pd_op.data(name = "i2x2", shape = [2, 2], dtype = i64)
%i3 = pd_op.data(name = "i3", shape = [3], dtype = i64)
%i3x1 = pd_op.data(name = "i3x1", shape = [3, 1], dtype = i64)
%i3x2 = pd_op.data(name = "i3x2", shape = [3, 2], dtype = i64)
%i3x4 = pd_op.data(name = "i3x4", shape = [3, 4], dtype = i64)
%i3x4x2x3 = pd_op.data(name = "i3x4x2x3", shape = [3, 4, 2, 3], dtype = i64)
%i4 = pd_op.data(name = "i4", shape = [4], dtype = i64)
%j1x2x2x2x3 = pd_op.data(name = "j1x2x2x2x3", shape = [1, 2, 2, 2, 3], dtype = i32)
%j2 = pd_builtin.constant(values = [2, 1], shape = [2], dtype = i32)
%j2x4x5x3 = pd_op.data(name = "j2x4x5x3", shape = [2, 4, 5, 3], dtype = i32)
%no_axes = pd_op.full_int_array(value = [])
%u3x4 = pd_op.data(name = "u3x4", shape = [3, 4], dtype = ui8)
%un = pd_op.data(name = "un", shape = [-1], dtype = ui8)
%v_f1x2x3 = pd_builtin.combine(%f1x2x3)
%v_f2_f3 = pd_builtin.combine(%f2, %f3)
%v_f2x3_f2x3 = pd_builtin.combine(%f2x3, %f2x3)
%v_f3_f3_f3_f3 = pd_builtin.combine(%f3, %f3, %f3, %f3)
%v_f3x1_f4 = pd_builtin.combine(%f3x1, %f4)
%v_f3x2_f3x3_f3_f3 = pd_builtin.combine(%f3x2, %f3x3, %f3, %f3)
%v_f3x4_f3x2 = pd_builtin.combine(%f3x4, %f3x2)
%v_f3x4_f3x4 = pd_builtin.combine(%f3x4, %f3x4)
%v_f3x4_f4x2 = pd_builtin.combine(%f3x4, %f4x2)
%v_i3_i3 = pd_builtin.combine(%i3, %i3)

// Pointwise.
pd_op.exp_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.expm1_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.sqrt_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.rsqrt_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.reciprocal_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.erfinv_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.square_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.pow_grad(%f3, %f3, y = 2.5) : tensor<3xf32>
pd_op.log_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.log2_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.log10_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.log1p_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.logit_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.sin_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.cos_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.tan_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.asin_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.acos_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.atan_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.sinh_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.cosh_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.asinh_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.acosh_grad(%f3, %f3) : tensor<3xf32>
pd_op.atanh_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.erf_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.lgamma_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.digamma_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.abs_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.clip_grad(%f3x4, %f3x4, %cm0p5, %c0p75) : tensor<3x4xf32>
pd_op.floor_grad(%f3x4) : tensor<3x4xf32>
pd_op.ceil_grad(%f3x4) : tensor<3x4xf32>
pd_op.trunc_grad(%f3x4) : tensor<3x4xf32>
pd_op.round_grad(%f3x4) : tensor<3x4xf32>
pd_op.relu_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.relu6_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.sigmoid_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.tanh_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.hardsigmoid_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.selu_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.softmax_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.log_softmax_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.silu_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>
pd_op.elu_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>
pd_op.soft_relu_grad(%f3x4, %f3x4, %f3x4, threshold = 1.0) : tensor<3x4xf32>
pd_op.maxout_grad(%f2x4x5x6, %f2x2x5x6, %f2x2x5x6, groups = 2) : tensor<2x4x5x6xf32>
pd_op.leaky_relu_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.hardswish_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.swish_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.gelu_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.celu_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.softplus_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.mish_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.logsigmoid_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.softsign_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.stanh_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.hardtanh_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.tanh_shrink_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.softshrink_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.hardshrink_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.thresholded_relu_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.prelu_grad(%f2x4x5x6, %f1, %f2x4x5x6) : tensor<2x4x5x6xf32>, tensor<1xf32>
pd_op.swiglu_grad(%f3x4, %f3x4, y = %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.dropout_grad(%u3x4, %f3x4, %c0p25, mode = "upscale_in_train") : tensor<3x4xf32>
pd_op.square_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.pow_double_grad(%f3, %f3, %f3, y = 2.5) : tensor<3xf32>, tensor<3xf32>
pd_op.log_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.sin_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.cos_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.elu_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.celu_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.softplus_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.sigmoid_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.tanh_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.sqrt_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.rsqrt_double_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.clip_double_grad(%f3x4, %f3x4, %cm0p5, %c0p75) : tensor<3x4xf32>
pd_op.abs_double_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.relu_double_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.leaky_relu_double_grad(%f3x4, %f3x4) : tensor<3x4xf32>

// Binary.
pd_op.add_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.subtract_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.multiply_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.divide_grad(%f3x4, %f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.remainder_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.maximum_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.minimum_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.fmax_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.fmin_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.elementwise_pow_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.heaviside_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.copysign_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.atan2_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.where_grad(%b4, %f3x4, %f3x1, %f3x4) : tensor<3x4xf32>, tensor<3x1xf32>
pd_op.lerp_grad(%f3x4, %f4, %f4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<4xf32>
pd_op.add_double_grad(%f3x4, %f3x4, grad_x_grad = %f3x4, grad_y_grad = %f3x4) : tensor<3x4xf32>
pd_op.subtract_double_grad(%f3x4, %f3x4, grad_x_grad = %f3x4, grad_y_grad = %f3x4) : tensor<3x4xf32>
pd_op.multiply_double_grad(%f3x4, %f3x4, %f3x4, grad_x_grad = %f3x4, grad_y_grad = %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>
pd_op.divide_double_grad(%f3x4, %f3x4, %f3x4, grad_x = %f3x4, grad_x_grad = %f3x4, grad_y_grad = %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>

// Linalg.
pd_op.matmul_grad(%f4, %f4, %f) : tensor<4xf32>, tensor<4xf32>
pd_op.bmm_grad(%f2x3x4, %f2x4x2, %f2x3x2) : tensor<2x3x4xf32>, tensor<2x4x2xf32>
pd_op.dot_grad(%f3x4, %f3x4, %f3) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.mv_grad(%f3x4, %f4, %f3) : tensor<3x4xf32>, tensor<4xf32>
pd_op.addmm_grad(%f1x2, %f3x4, %f4x2, %f3x2, beta = 2.0, alpha = 0.5) : tensor<1x2xf32>, tensor<3x4xf32>, tensor<4x2xf32>
pd_op.baddbmm_grad(%f2x3x1, %f2x3x4, %f2x4x2, %f2x3x2, beta = 2.0, alpha = 0.5) : tensor<2x3x1xf32>, tensor<2x3x4xf32>, tensor<2x4x2xf32>
pd_op.linear_v2_grad(%f2x3x4, %f5x4, %f5, %f2x3x5, transpose_weight = true) : tensor<2x3x4xf32>, tensor<5x4xf32>, tensor<5xf32>
pd_op.bilinear_grad(%f3x4, %f3x2, %f5x4x2, %f3x5) : tensor<3x4xf32>, tensor<3x2xf32>, tensor<5x4x2xf32>, tensor<1x5xf32>
pd_op.cross_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.kron_grad(%f3x4, %f2x1x2, %f2x3x8) : tensor<3x4xf32>, tensor<2x1x2xf32>
pd_op.trace_grad(%f3x2x4, %f2, offset = 1, axis1 = 2, axis2 = 0) : tensor<3x2x4xf32>
pd_op.inverse_grad(%f2x2x2, %f2x2x2) : tensor<2x2x2xf32>
pd_op.det_grad(%f2x2x2, %f2, %f2) : tensor<2x2x2xf32>
pd_op.einsum_grad(%v_f3x4_f4x2, %v_f3x4_f4x2, %f2x3, equation = "ij,jk->ki") : !pd_builtin.vec<tensor<3x4xf32>, tensor<4x2xf32>>
pd_op.matmul_double_grad(%f4, %f4, %f, grad_x_grad = %f4, grad_y_grad = %f4) : tensor<4xf32>, tensor<4xf32>, tensor<f32>

// Reduction.
pd_op.sum_grad(%f3x4, %f, %no_axes) : tensor<3x4xf32>
pd_op.mean_grad(%f3x4, %f, %no_axes) : tensor<3x4xf32>
pd_op.max_grad(%f3x4, %f, %f, %no_axes) : tensor<3x4xf32>
pd_op.min_grad(%f3x4, %f, %f, %no_axes) : tensor<3x4xf32>
pd_op.amax_grad(%f2x3x4, %f2x4, %f2x4, axis = [1]) : tensor<2x3x4xf32>
pd_op.amin_grad(%f2x3x4, %f2x4, %f2x4, axis = [1]) : tensor<2x3x4xf32>
pd_op.prod_grad(%f3x4, %f, %f, %no_axes) : tensor<3x4xf32>
pd_op.logsumexp_grad(%f2x3x4, %f2x4, %f2x4, axis = [1]) : tensor<2x3x4xf32>
pd_op.mean_all_grad(%f3x4, %f) : tensor<3x4xf32>
pd_op.p_norm_grad(%f3x4, %f3, %f3, axis = 1) : tensor<3x4xf32>
pd_op.norm_grad(%f3x4, %f1x4, %f3x4, axis = 0, epsilon = 0.001) : tensor<3x4xf32>
pd_op.squared_l2_norm_grad(%f3x4, %f1) : tensor<3x4xf32>
pd_op.frobenius_norm_grad(%f2x3x4, %f3, %f3, %c0_2) : tensor<2x3x4xf32>
pd_op.dist_grad(%f3x4, %f4, %f, %f, p = 3.0) : tensor<3x4xf32>, tensor<4xf32>
pd_op.var_grad(%f2x3x4, %f2x4, axis = [1]) : tensor<2x3x4xf32>
pd_op.std_grad(%f2x3x4, %f2x4, %f2x4, axis = [1]) : tensor<2x3x4xf32>
pd_op.logcumsumexp_grad(%f3x4, %f3x4, %f3x4, axis = 1, reverse = true) : tensor<3x4xf32>
pd_op.cumsum_grad(%f3x4, %f3x4, %c1, exclusive = true, reverse = true) : tensor<3x4xf32>
pd_op.cumprod_grad(%f3x4, %f3x4, %f3x4, dim = 1) : tensor<3x4xf32>
pd_op.argsort_grad(%i3x4, %f3x4, %f3x4, axis = 0) : tensor<3x4xf32>
pd_op.topk_grad(%f3x4, %i3x2, %f3x2, %c2, axis = 1) : tensor<3x4xf32>
pd_op.kthvalue_grad(%f3x4, %i4, %f4, axis = 0, k = 2) : tensor<3x4xf32>
pd_op.mode_grad(%f3x4, %i3, %f3, axis = 1) : tensor<3x4xf32>
pd_op.cummax_grad(%f3x4, %i3x4, %f3x4, axis = 1) : tensor<3x4xf32>
pd_op.cummin_grad(%f3x4, %i3x4, %f3x4, axis = 1) : tensor<3x4xf32>

// Loss.
pd_op.cross_entropy_with_softmax_grad(%i3x1, %f3x4, %f3x1, ignore_index = 0) : tensor<3x4xf32>
pd_op.sigmoid_cross_entropy_with_logits_grad(%f3x4, %f3x4, %f3x4, pos_weight = %f3x4, normalize = true) : tensor<3x4xf32>
pd_op.bce_loss_grad(%f3x4, %f3x4, %f3x4) : tensor<3x4xf32>
pd_op.log_loss_grad(%f3x1, %f3x1, %f3x1, epsilon = 0.001) : tensor<3x1xf32>
pd_op.huber_loss_grad(%f3x4, %f3x4, delta = 0.8) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.kldiv_loss_grad(%f3x4, %f3x4, %f, reduction = "batchmean") : tensor<3x4xf32>
pd_op.nll_loss_grad(%f3x4, %i3, %f, %f, weight = %f4, ignore_index = 0) : tensor<3x4xf32>
pd_op.label_smooth_grad(%f3x4, epsilon = 0.1) : tensor<3x4xf32>

// Movement.
pd_op.reshape_grad(%f2x6, %f12) : tensor<2x6xf32>
pd_op.flatten_grad(%f2x4x5x6, %f2x20x6) : tensor<2x4x5x6xf32>
pd_op.squeeze_grad(%f3x1, %f3, %c1) : tensor<3x1xf32>
pd_op.unsqueeze_grad(%f3x4, %f1x3x1x4, %c0_2) : tensor<3x4xf32>
pd_op.transpose_grad(%f3x4x2, perm = [1, -1, 0]) : tensor<2x3x4xf32>
pd_op.concat_grad(%v_f3x4_f3x2, %f3x6, %cm1) : !pd_builtin.vec<tensor<3x4xf32>, tensor<3x2xf32>>
pd_op.stack_grad(%v_f3x4_f3x4, %f3x2x4, axis = 1) : !pd_builtin.vec<tensor<3x4xf32>, tensor<3x4xf32>>
pd_op.unstack_grad(%v_f3_f3_f3_f3, axis = 1) : tensor<3x4xf32>
pd_op.slice_grad(%f2x4x5x6, %f2x2x6, %c1_m1, %c3_0, axes = [1, 2], decrease_axis = [2]) : tensor<2x4x5x6xf32>
pd_op.embedding_grad(%i2x2, %f3x4, %f2x2x4, padding_idx = 2) : tensor<3x4xf32>
pd_op.strided_slice_grad(%f3x4, %f3x2, %c3, %c0, %cm2, axes = [1]) : tensor<3x4xf32>
pd_op.crop_grad(%f3x4, %f2x2, %c1_1) : tensor<3x4xf32>
pd_op.diagonal_grad(%f3x4, %f3) : tensor<3x4xf32>
pd_op.gather_grad(%f3x4, %i4, %f3x4, %c1) : tensor<3x4xf32>
pd_op.gather_nd_grad(%f2x3x2, %i3x2, %f3x2) : tensor<2x3x2xf32>
pd_op.index_select_grad(%f3x4, %i3, %f3x4) : tensor<3x4xf32>
pd_op.index_sample_grad(%f3x4, %i3x2, %f3x2) : tensor<3x4xf32>
pd_op.take_along_axis_grad(%f3x4, %i3x2, %f3x2, axis = 1) : tensor<3x4xf32>
%fn = pd_op.masked_select(%f3x4, %b4)
pd_op.masked_select_grad(%f3x4, %b4, %fn) : tensor<3x4xf32>
pd_op.multiplex_grad(%v_f3x4_f3x4, %i3x1, %f3x4) : !pd_builtin.vec<tensor<3x4xf32>, tensor<3x4xf32>>
pd_op.tril_grad(%f3x4) : tensor<3x4xf32>
pd_op.triu_grad(%f3x4) : tensor<3x4xf32>
pd_op.diag_grad(%f3, %f4x4, offset = 1) : tensor<3xf32>
pd_op.meshgrid_grad(%v_f2_f3, %v_f2x3_f2x3) : !pd_builtin.vec<tensor<2xf32>, tensor<3xf32>>
pd_op.pad_grad(%f3x4, %f4x7, %c0p5, paddings = [1, 0, 2, 1]) : tensor<3x4xf32>
pd_op.pad3d_grad(%f1x2x3x4x4, %f1x2x4x5x7, %c2_1_0_1_1_0, pad_value = 0.5) : tensor<1x2x3x4x4xf32>
pd_op.expand_grad(%f3x1, %f2x3x4, %c2_m1_4) : tensor<3x1xf32>
pd_op.expand_as_grad(%f3x1, %f2x3x4) : tensor<3x1xf32>
pd_op.broadcast_tensors_grad(%v_f3x1_f4, %v_f3x4_f3x4) : !pd_builtin.vec<tensor<3x1xf32>, tensor<4xf32>>
pd_op.tile_grad(%f3x4, %f2x3x8, %c2_1_2) : tensor<3x4xf32>
pd_op.roll_grad(%f3x4, %f3x4, %c1_m2, axis = [0, 1]) : tensor<3x4xf32>
pd_op.repeat_interleave_grad(%f3x4, %f3x8, repeats = 2, axis = 1) : tensor<3x4xf32>
%fnx4 = pd_op.repeat_interleave_with_tensor_index(%f3x4, %i3)
pd_op.repeat_interleave_with_tensor_index_grad(%f3x4, %i3, %fnx4) : tensor<3x4xf32>
pd_op.scatter_grad(%i2, %f2x4, %f3x4) : tensor<3x4xf32>, tensor<2x4xf32>
pd_op.scatter_nd_add_grad(%i3x2, %f3, %f3x4) : tensor<3x4xf32>, tensor<3xf32>
pd_op.index_add_grad(%i2, %f3x2, %f3x4, axis = 1) : tensor<3x4xf32>, tensor<3x2xf32>
pd_op.index_put_grad(%f3x4, %v_i3_i3, %f3, %f3x4) : tensor<3x4xf32>, tensor<3xf32>
pd_op.masked_fill_grad(%f3x4, %b4, %f, %f3x4) : tensor<3x4xf32>, tensor<f32>
pd_op.put_along_axis_grad(%f3x4, %i2x2, %f3x2, %f3x4, %f3x4, axis = 1, include_self = false) : tensor<3x4xf32>, tensor<3x2xf32>
pd_op.set_value_grad(%f3x4) : tensor<3x4xf32>
pd_op.set_value_with_tensor_grad(%f3x1, %f3x4, %c0, %c4, %c2, axes = [1]) : tensor<3x4xf32>, tensor<3x1xf32>
pd_op.reshape_double_grad(%f3x4, %f3x4) : tensor<3x4xf32>
pd_op.pad_double_grad(%f3x4, %c0p0, paddings = [1, 0, 2, 1]) : tensor<4x7xf32>
pd_op.pad3d_double_grad(%f1x2x3x4x4, %c2_1_0_1_1_0) : tensor<1x2x4x5x7xf32>

// Image.
pd_op.conv2d_grad(%f2x4x5x6, %f3x4x3x2, %f2x3x4x8, paddings = [1, 0, 2, 1]) : tensor<2x4x5x6xf32>, tensor<3x4x3x2xf32>
pd_op.depthwise_conv2d_grad(%f2x4x5x6, %f4x1x3x3, %f2x4x5x6, paddings = [1, 1], groups = 4) : tensor<2x4x5x6xf32>, tensor<4x1x3x3xf32>
pd_op.conv2d_transpose_grad(%f2x4x5x6, %f4x3x3x2, %f2x6x9x12, %no_axes, strides = [2, 2], paddings = [1, 0], groups = 2) : tensor<2x4x5x6xf32>, tensor<4x3x3x2xf32>
pd_op.depthwise_conv2d_transpose_grad(%f2x4x5x6, %f4x1x2x2, %f2x4x11x12, %c11_12, strides = [2, 2], groups = 4) : tensor<2x4x5x6xf32>, tensor<4x1x2x2xf32>
pd_op.conv3d_grad(%f1x2x3x4x4, %f2x2x2x2x3, %f1x2x4x2x4, strides = [1, 2, 1], paddings = [1, 0, 1]) : tensor<1x2x3x4x4xf32>, tensor<2x2x2x2x3xf32>
pd_op.conv3d_transpose_grad(%f1x2x3x4x4, %f2x2x2x2x3, %f1x2x2x8x4, strides = [1, 2, 1], paddings = [1, 0, 1]) : tensor<1x2x3x4x4xf32>, tensor<2x2x2x2x3xf32>
pd_op.deformable_conv_grad(%f2x4x5x6, %f2x16x4x5, %f4x2x2x2, %f2x4x4x5, mask = %f2x8x4x5, deformable_groups = 2, groups = 2) : tensor<2x4x5x6xf32>, tensor<2x16x4x5xf32>, tensor<4x2x2x2xf32>, tensor<2x8x4x5xf32>
pd_op.unfold_grad(%f2x4x5x6, %f2x16x18, kernel_sizes = [2, 2], strides = [1, 2], paddings = [1, 0, 1, 0]) : tensor<2x4x5x6xf32>
pd_op.fold_grad(%f2x8x8, %f2x2x3x4, kernel_sizes = [2, 2], strides = [1, 2], paddings = [1, 0, 1, 0], output_sizes = [3, 4]) : tensor<2x8x8xf32>
pd_op.conv3d_double_grad(%f1x2x3x4x4, %f2x2x2x2x3, %f1x2x4x2x4, grad_input_grad = %f1x2x3x4x4, grad_filter_grad = %f2x2x2x2x3, strides = [1, 2, 1], paddings = [1, 0, 1]) : tensor<1x2x3x4x4xf32>, tensor<2x2x2x2x3xf32>, tensor<1x2x4x2x4xf32>
pd_op.conv2d_grad_grad(%f2x4x5x6, %f3x4x3x2, %f2x3x4x8, grad_input_grad = %f2x4x5x6, grad_filter_grad = %f3x4x3x2, paddings = [1, 0, 2, 1]) : tensor<2x4x5x6xf32>, tensor<3x4x3x2xf32>, tensor<2x3x4x8xf32>
pd_op.depthwise_conv2d_double_grad(%f2x4x5x6, %f4x1x3x3, %f2x4x5x6, grad_input_grad = %f2x4x5x6, grad_filter_grad = %f4x1x3x3, paddings = [1, 1], groups = 4) : tensor<2x4x5x6xf32>, tensor<4x1x3x3xf32>, tensor<2x4x5x6xf32>
pd_op.pool2d_grad(%f2x4x5x6, %f2x4x2x3, %f2x4x2x3, %c2_2, strides = [2, 2], pooling_type = "max") : tensor<2x4x5x6xf32>
pd_op.pool2d_double_grad(%f2x4x5x6, %f2x4x5x6, %c2_2, strides = [2, 2], pooling_type = "avg") : tensor<2x4x2x3xf32>
pd_op.pool3d_grad(%f1x2x3x4x4, %f1x2x2x2x5, %f1x2x2x2x5, strides = [1, 2, 1], paddings = [0, 0, 1], pooling_type = "max", kernel_size = [2, 2, 2]) : tensor<1x2x3x4x4xf32>
pd_op.max_pool2d_with_index_grad(%f2x4x5x6, %j2x4x5x3, %f2x4x5x3, strides = [1, 2], paddings = [1, 0], kernel_size = [3, 2]) : tensor<2x4x5x6xf32>
pd_op.max_pool3d_with_index_grad(%f1x2x3x4x4, %j1x2x2x2x3, %f1x2x2x2x3, adaptive = true, kernel_size = [2, 2, 3]) : tensor<1x2x3x4x4xf32>
pd_op.batch_norm_grad(%f2x4x5x6, %f4, %f4, %f2x4x5x6, scale = %f4, bias = %f4, mean_out = %f4, variance_out = %f4, reserve_space = %un) : tensor<2x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>
pd_op.layer_norm_grad(%f2x4x5x6, %f2x4, %f2x4, %f2x4x5x6, scale = %f30, bias = %f30, begin_norm_axis = 2) : tensor<2x4x5x6xf32>, tensor<30xf32>, tensor<30xf32>
pd_op.group_norm_grad(%f2x4x5x6, %f2x4x5x6, %f2x2, %f2x2, %f2x4x5x6, scale = %f4, bias = %f4, groups = 2) : tensor<2x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>
pd_op.instance_norm_grad(%f2x4x5x6, %f8, %f8, %f2x4x5x6, scale = %f4, bias = %f4) : tensor<2x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>
pd_op.sync_batch_norm_grad(%f2x4x5x6, %f4, %f4, %f2x4x5x6, scale = %f4, bias = %f4, reserve_space = %un) : tensor<2x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>
pd_op.batch_norm_double_grad(%f2x4x5x6, %f4, %f4, %f2x4x5x6, scale = %f4, mean_out = %f4, variance_out = %f4, grad_x_grad = %f2x4x5x6, grad_scale_grad = %f4, grad_bias_grad = %f4) : tensor<2x4x5x6xf32>, tensor<4xf32>, tensor<2x4x5x6xf32>
pd_op.instance_norm_double_grad(%f2x4x5x6, %f8, %f8, %f2x4x5x6, scale = %f4, grad_x_grad = %f2x4x5x6, grad_scale_grad = %f4, grad_bias_grad = %f4) : tensor<2x4x5x6xf32>, tensor<4xf32>, tensor<2x4x5x6xf32>
pd_op.affine_channel_grad(%f2x4x5x6, %f4, %f4, %f2x4x5x6, data_layout = "NCHW") : tensor<2x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>
pd_op.lrn_grad(%f2x4x5x6, %f2x4x5x6, %f2x4x5x6, %f2x4x5x6, n = 3, alpha = 0.1) : tensor<2x4x5x6xf32>
pd_op.nearest_interp_grad(%f2x4x5x6, %f2x4x7x4, out_h = 7, out_w = 4) : tensor<2x4x5x6xf32>
pd_op.bilinear_interp_grad(%f2x4x5x6, %f2x4x7x4, out_h = 7, out_w = 4) : tensor<2x4x5x6xf32>
pd_op.linear_interp_grad(%f2x2x4, %f2x2x7, data_format = "NCW", out_w = 7) : tensor<2x2x4xf32>
pd_op.trilinear_interp_grad(%f1x2x3x4x4, %f1x2x2x5x4, data_format = "NCDHW", out_d = 2, out_h = 5, out_w = 4) : tensor<1x2x3x4x4xf32>
pd_op.bicubic_interp_grad(%f2x4x5x6, %f2x4x7x4, out_h = 7, out_w = 4) : tensor<2x4x5x6xf32>
pd_op.pixel_shuffle_grad(%f2x1x10x12, upscale_factor = 2) : tensor<2x4x5x6xf32>
pd_op.pixel_unshuffle_grad(%f1x1x2x12, data_format = "NHWC", downscale_factor = 2) : tensor<1x2x4x3xf32>
pd_op.channel_shuffle_grad(%f1x6x2x2, groups = 2) : tensor<1x6x2x2xf32>
pd_op.shuffle_channel_grad(%f1x6x2x2, group = 2) : tensor<1x6x2x2xf32>
pd_op.temporal_shift_grad(%f2x4x5x6, seg_num = 2) : tensor<2x4x5x6xf32>
pd_op.grid_sample_grad(%f2x4x5x6, %f2x3x3x2, %f2x4x3x3, align_corners = false) : tensor<2x4x5x6xf32>, tensor<2x3x3x2xf32>
pd_op.affine_grid_grad(%f2x2x3, %f2x3x4x2, %c2_1_3_4, align_corners = false) : tensor<2x2x3xf32>
pd_op.roi_align_grad(%f2x4x5x6, %f3x4, %f3x4x2x3, boxes_num = %j2, pooled_height = 2, pooled_width = 3) : tensor<2x4x5x6xf32>
pd_op.roi_pool_grad(%f2x4x5x6, %f3x4, %i3x4x2x3, %f3x4x2x3, boxes_num = %j2, pooled_height = 2, pooled_width = 3) : tensor<2x4x5x6xf32>
pd_op.psroi_pool_grad(%f2x4x5x6, %f3x4, %f3x2x2x1, boxes_num = %j2, pooled_height = 2, output_channels = 2) : tensor<2x4x5x6xf32>

// Recurrent.
pd_op.rnn_grad(%f4x2x2, %v_f1x2x3, %v_f3x2_f3x3_f3_f3, %f4x2x3, %un, %un, %f4x2x3, %v_f1x2x3, sequence_length = %i2, input_size = 2, hidden_size = 3, mode = "RNN_RELU") : tensor<4x2x2xf32>, !pd_builtin.vec<tensor<1x2x3xf32>>, !pd_builtin.vec<tensor<3x2xf32>, tensor<3x3xf32>, tensor<3xf32>, tensor<3xf32>>
pd_op.gru_unit_grad(%f2x9, %f2x3, %f3x9, %f2x9, %f2x3, %f2x3, bias = %f1x9) : tensor<2x9xf32>, tensor<2x3xf32>, tensor<3x9xf32>, tensor<1x9xf32>

// Quantize.
pd_op.fake_quantize_dequantize_abs_max_grad(%f3x4) : tensor<3x4xf32>
pd_op.fake_channel_wise_quantize_dequantize_abs_max_grad(%f3x4) : tensor<3x4xf32>
pd_op.fake_quantize_dequantize_moving_average_abs_max_grad(%f3x4) : tensor<3x4xf32>

// Complex numbers and signals.
%z3x4 = pd_op.complex(%f3x4, %f3x4)
%z3x3 = pd_op.fft_c2r_grad(%f3x4, axes = [1], forward = false) : tensor<3x3xcomplex<f32>>
pd_op.real_grad(%f3x4) : tensor<3x4xcomplex<f32>>
pd_op.imag_grad(%f3x4) : tensor<3x4xcomplex<f32>>
pd_op.angle_grad(%z3x4, %f3x4) : tensor<3x4xcomplex<f32>>
pd_op.complex_grad(%f3x4, %f3x4, %z3x4) : tensor<3x4xf32>, tensor<3x4xf32>
pd_op.fft_c2c_grad(%z3x4, axes = [1], forward = true) : tensor<3x4xcomplex<f32>>
pd_op.fft_r2c_grad(%f3x4, %z3x3, axes = [1], forward = true, onesided = true) : tensor<3x4xf32>
%f3x2x2 = pd_op.frame(%f3x4, frame_length = 2, hop_length = 2)
pd_op.frame_grad(%f3x4, %f3x2x2, frame_length = 2, hop_length = 2) : tensor<3x4xf32>
pd_op.overlap_add_grad(%f3x2x2, %f3x4, hop_length = 2) : tensor<3x2x2xf32>

%f2x64 = pd_op.data(name = "f2x64", shape = [2, 64])
%levels = pd_op.data(name = "levels", shape = [64, 64], dtype = i8)
%scales = pd_op.data(name = "scales", shape = [64])
pd_op.weight_only_linear_grad(%f2x64, %levels, %scales, %f2x64, weight_dtype = "int8") : tensor<2x64xf32>
