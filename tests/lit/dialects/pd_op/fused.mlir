// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s
// RUN: xpir-opt %s -p 'auto-cast{level=O2}' | filecheck %s --check-prefix PROMOTE
// RUN: xpir-opt %s -p 'auto-cast{level=O2 promote=false}' | filecheck %s --check-prefix LOW
// RUN: xpir-opt %s -p 'auto-cast{level=O2 promote=false dtype=bfloat16}' | filecheck %s --check-prefix BRAIN

// Each row normalises to [-1, 1] or [1, -1], and `gain` doubles that.
%x = pd_builtin.constant(values = [1, 3, 7, 5], shape = [1, 2, 2], dtype = f16)
%gain = pd_builtin.constant(values = [2, 2], shape = [2])
%identity = pd_builtin.constant(values = [1, 0, 0, 1], shape = [2, 2], dtype = f16)

// Queries and keys are 0, so each position gets the mean of the values, which is 0.
%qkv = pd_builtin.constant(values = [0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1], shape = [3, 1, 2, 2], dtype = f16)
%a:20 = pd_op.fused_attention(%x, %qkv, %identity, ln_scale = %gain, pre_layer_norm = true,
    epsilon = 0.0, is_test = true)
pd_op.fetch(%a#2, name = "normal", col = 0)
pd_op.fetch(%a#19, name = "attended", col = 1)
// CHECK:      normal: float16[1, 2, 2] = {{\[\[\[}}-2, 2], [2, -2]]]
// CHECK-NEXT: attended: float16[1, 2, 2] = {{\[\[\[}}1, 3], [7, 5]]]

// In inference each dropout halves what passes through it.
%f:11 = pd_op.fused_feedforward(%x, %identity, %identity, ln1_scale = %gain, pre_layer_norm = true,
    ln1_epsilon = 0.0, act_method = "relu", is_test = true)
pd_op.fetch(%f#0, name = "fed", col = 2)
// CHECK-NEXT: fed: float16[1, 2, 2] = {{\[\[\[}}1, 3.5], [7.5, 5]]]

// The channels hold [1, 7] and [3, 5]: their unbiased variances are 18 and 2.
%n:6 = pd_op.fused_bn_add_activation(%x, %x, %gain, %gain, %gain, %gain, momentum = 0.5, epsilon = 0.0)
pd_op.fetch(%n#0, name = "activated", col = 3)
pd_op.fetch(%n#2, name = "variance", col = 4)
// CHECK-NEXT: activated: float16[1, 2, 2] = {{\[\[\[}}1, 3], [11, 9]]]
// CHECK-NEXT: variance: float32[2] = [10, 2]

// Float32 layer-norm operands promote nothing, but those of the batch norm do.
// PROMOTE: pd_op.fused_attention(%x, %qkv, %identity, ln_scale = %gain,
// PROMOTE: pd_op.fused_feedforward(%x, %identity, %identity, ln1_scale = %gain,
// PROMOTE: [[X:%.*]] = pd_op.cast(%x, dtype = f32)
// PROMOTE: pd_op.fused_bn_add_activation([[X]], [[X]], %gain, %gain, %gain, %gain,

// No norm operand is ever cast down.
// LOW-NOT: pd_op.cast
// LOW:     pd_op.fused_bn_add_activation(%x, %x, %gain, %gain, %gain, %gain, {{.*}} : tensor<1x2x2xf16>, tensor<2xf32>

// None of the three has a bfloat16 kernel.
// BRAIN-NOT: bf16
