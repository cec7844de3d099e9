// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%q = pd_op.data(name = "q", shape = [2, 4])
// expected-error @below {{queries, keys and values have the wrong rank}}
pd_op.flash_attn(%q, %q, %q)

// -----
%q = pd_op.data(name = "q", shape = [1, 2, 2, 4])
%k = pd_op.data(name = "k", shape = [1, 2, 3, 4])
// expected-error @below {{the key heads must divide the query heads}}
pd_op.flash_attn(%q, %k, %k)

// -----
%q = pd_op.data(name = "q", shape = [1, 2, 2, 4])
// expected-error @below {{'dropout' must be at least 0 and below 1}}
pd_op.flash_attn(%q, %q, %q, dropout = 1.0)

// -----
%q = pd_op.data(name = "q", shape = [1, 2, 2, 2, 4])
// expected-error @below {{'qkv' must hold queries, keys and values}}
pd_op.flash_attn_qkvpacked(%q)

// -----
%q = pd_op.data(name = "q", shape = [1, 2, 2, 4])
%r = pd_op.data(name = "r", shape = [1, 1, 2, 1], dtype = "int32")
// expected-error @below {{'startend_row_indices' must be}}
pd_op.flashmask_attention(%q, %q, %q, %r)

// -----
%q = pd_op.data(name = "q", shape = [1, 2, 2, 4])
%m = pd_op.data(name = "m", shape = [], dtype = "int64")
// expected-error @below {{'dropout_p' must be at least 0 and below 1}}
pd_op.memory_efficient_attention(%q, %q, %q, %m, %m, dropout_p = 2.0)

// -----
%q = pd_op.data(name = "q", shape = [1, 2, 2, 4])
%o = pd_op.data(name = "o", shape = [3], dtype = "int32")
%m = pd_op.data(name = "m", shape = [], dtype = "int64")
// expected-error @below {{queries and keys must both have offsets}}
pd_op.memory_efficient_attention(%q, %q, %q, %m, %m, cu_seqlens_q = %o)

// -----
%x = pd_op.data(name = "x", shape = [1, 2, 2, 4])
// expected-error @below {{'x' must end in 'normalized_shape'}}
pd_op.rms_norm(%x, normalized_shape = [3])

// -----
%x = pd_op.data(name = "x", shape = [1, 2, 2, 4])
// expected-error @below {{its bounds must be those of int8}}
pd_op.fused_bias_act(%x, quant_scale = 1.0, quant_max_bound = 448.0)

// -----
%x = pd_op.data(name = "x", shape = [2, 4], dtype = "int32")
// expected-error @below {{an int32 'x' needs 'dequant_scales'}}
pd_op.fused_bias_act(%x)

// -----
%x = pd_op.data(name = "x", shape = [1, 2, 2, 4])
// expected-error @below {{'p' must lie between 0 and 1}}
pd_op.fused_dropout_add(%x, %x, p = 2.0)

// -----
%q = pd_op.data(name = "q", shape = [1, 2, 2, 3])
// expected-error @below {{the head size must be even}}
pd_op.fused_rotary_position_embedding(%q)
