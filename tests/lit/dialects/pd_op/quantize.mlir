// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

// With 3 bits the largest level is 3.
%x = pd_builtin.constant(values = [-6, -1, 1, 3], shape = [2, 2])
%three = pd_builtin.constant(values = [3], shape = [1])
%scales = pd_builtin.constant(values = [3, 6], shape = [2])
%one = pd_builtin.constant(values = [1], shape = [1])

%away, %peak = pd_op.fake_quantize_abs_max(%x, bit_length = 3)
%even, %p1 = pd_op.fake_quantize_abs_max(%x, bit_length = 3, round_type = 0)
%rounded, %p2 = pd_op.fake_quantize_dequantize_abs_max(%x, bit_length = 3)
%by_row, %peaks = pd_op.fake_channel_wise_quantize_abs_max(%x, bit_length = 3)
%by_column, %p3 = pd_op.fake_channel_wise_quantize_dequantize_abs_max(%x, bit_length = 3, quant_axis = 1)
%clipped, %p4, %window = pd_op.fake_quantize_range_abs_max(%x, %three, bit_length = 3, is_test = true)

%trained, %scale, %state, %accum = pd_op.fake_quantize_moving_average_abs_max(%x, %one, in_accum = %three, in_state = %one, bit_length = 3, moving_rate = 0.5)
%frozen, %s1, %s2, %s3 = pd_op.fake_quantize_dequantize_moving_average_abs_max(%x, %three, bit_length = 3, is_test = true)
%same, %observed, %s4, %s5 = pd_op.moving_average_abs_max_scale(%x, in_accum = %three, in_state = %one, moving_rate = 0.5)

%values = pd_op.fake_dequantize_max_abs(%x, %three, max_range = 6.0)
%both = pd_builtin.combine(%scales, %three)
%outputs = pd_op.fake_channel_wise_dequantize_max_abs(%x, %both, quant_bits = [3, 3])

// Rounding to even reaches one level further down than up.
%levels, %l1, %l2, %l3 = pd_op.quantize_linear(%x, %three, quant_axis = -1, bit_length = 3, qmin = -4, qmax = 3)
%restored, %d1, %d2, %d3 = pd_op.dequantize_linear(%levels, %scales, bit_length = 3, qmin = -4, qmax = 3)

// The byte -126 is the level 2.
%row = pd_op.full(shape = [1, 64], value = 1)
%weight = pd_op.full(shape = [16, 64], value = -126, dtype = i8)
%steps = pd_op.full(shape = [16], value = 0.25)
%product = pd_op.weight_only_linear(%row, %weight, bias = %steps, %steps, weight_dtype = "int8")

pd_op.fetch(%away, name = "away", col = 0)
// CHECK{LITERAL}: away: float32[2, 2] = [[-3, -1], [1, 2]]
pd_op.fetch(%peak, name = "peak", col = 1)
// CHECK{LITERAL}: peak: float32[1] = [6]
pd_op.fetch(%even, name = "even", col = 2)
// CHECK{LITERAL}: even: float32[2, 2] = [[-3, -0], [0, 2]]
pd_op.fetch(%rounded, name = "rounded", col = 3)
// CHECK{LITERAL}: rounded: float32[2, 2] = [[-6, -2], [2, 4]]
pd_op.fetch(%by_row, name = "by_row", col = 4)
// CHECK{LITERAL}: by_row: float32[2, 2] = [[-3, -1], [1, 3]]
pd_op.fetch(%peaks, name = "peaks", col = 5)
// CHECK{LITERAL}: peaks: float32[2] = [6, 3]
pd_op.fetch(%by_column, name = "by_column", col = 6)
// CHECK{LITERAL}: by_column: float32[2, 2] = [[-6, -1], [2, 3]]
pd_op.fetch(%clipped, name = "clipped", col = 7)
// CHECK{LITERAL}: clipped: float32[2, 2] = [[-3, -1], [1, 3]]
pd_op.fetch(%trained, name = "trained", col = 8)
// CHECK{LITERAL}: trained: float32[2, 2] = [[-3, -1], [1, 2]]
pd_op.fetch(%scale, name = "scale", col = 9)
// CHECK{LITERAL}: scale: float32[1] = [5]
pd_op.fetch(%state, name = "state", col = 10)
// CHECK{LITERAL}: state: float32[1] = [1.5]
pd_op.fetch(%accum, name = "accum", col = 11)
// CHECK{LITERAL}: accum: float32[1] = [7.5]
pd_op.fetch(%frozen, name = "frozen", col = 12)
// CHECK{LITERAL}: frozen: float32[2, 2] = [[-3, -1], [1, 3]]
pd_op.fetch(%same, name = "same", col = 13)
// CHECK{LITERAL}: same: float32[2, 2] = [[-6, -1], [1, 3]]
pd_op.fetch(%observed, name = "observed", col = 14)
// CHECK{LITERAL}: observed: float32[1] = [5]
pd_op.fetch(%values, name = "values", col = 15)
// CHECK{LITERAL}: values: float32[2, 2] = [[-3, -0.5], [0.5, 1.5]]
pd_op.fetch(%outputs, name = "outputs", col = 16)
// CHECK{LITERAL}: outputs: float32[2, 2] = [[-6, -2], [1, 6]]
pd_op.fetch(%levels, name = "levels", col = 17)
// CHECK{LITERAL}: levels: float32[2, 2] = [[-4, -1], [1, 3]]
pd_op.fetch(%restored, name = "restored", col = 18)
// CHECK{LITERAL}: restored: float32[2, 2] = [[-4, -1], [2, 6]]
pd_op.fetch(%product, name = "product", col = 19)
// CHECK{LITERAL}: product: float32[1, 16] = [[32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25, 32.25]]
