// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%a = pd_op.data(name = "a", shape = [1, 2, 4])
%b = pd_op.data(name = "b", shape = [4, 4])
// expected-error @below {{'qkv_weight' must be}}
pd_op.fused_attention(%a, %b, %b)

// -----
%a = pd_op.data(name = "a", shape = [1, 2, 4])
%b = pd_op.data(name = "b", shape = [4, 12])
%c = pd_op.data(name = "c", shape = [4, 4])
// expected-error @below {{3 * 'num_heads' must divide the columns}}
pd_op.fused_attention(%a, %b, %c, transpose_qkv_wb = true, num_heads = 3)

// -----
%a = pd_op.data(name = "a", shape = [2, 4])
%b = pd_op.data(name = "b", shape = [4, 8])
%c = pd_op.data(name = "c", shape = [8, 4])
// expected-error @below {{a dropout rate must be from 0 to 1}}
pd_op.fused_feedforward(%a, %b, %c, dropout1_prob = 2.0)

// -----
%a = pd_op.data(name = "a", shape = [4])
%b = pd_op.data(name = "b", shape = [4, 8])
%c = pd_op.data(name = "c", shape = [8, 4])
// expected-error @below {{'x' must have rank 2 or more}}
pd_op.fused_feedforward(%a, %b, %c)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'x' must have rank 2 to 5}}
pd_op.fused_bn_add_activation(%a, %a, %a, %a, %a, %a)

// -----
%a = pd_op.data(name = "a", shape = [3, 1, 2])
%b = pd_op.data(name = "b", shape = [1, 1, 2])
%c = pd_op.data(name = "c", shape = [2, 2])
%list = pd_builtin.combine(%b)
%list2 = pd_builtin.combine(%c)
// expected-error @below {{'dropout_prob' must be from 0 to 1}}
pd_op.rnn(%a, %list, %list2, dropout_prob = 2.0)

// -----
%a = pd_op.data(name = "a", shape = [3, 1, 2])
%b = pd_op.data(name = "b", shape = [1, 1, 2])
%c = pd_op.data(name = "c", shape = [2, 2])
%list = pd_builtin.combine(%b)
%list2 = pd_builtin.combine(%c)
// expected-error @below {{'num_layers' must be positive}}
pd_op.rnn(%a, %list, %list2, num_layers = 0)

// -----
%a = pd_op.data(name = "a", shape = [3, 1, 2])
%b = pd_op.data(name = "b", shape = [1, 1, 2])
%c = pd_op.data(name = "c", shape = [2, 2])
%list = pd_builtin.combine(%b)
%list2 = pd_builtin.combine(%c)
// expected-error @below {{an LSTM has two states, others one}}
pd_op.rnn(%a, %list, %list2, mode = "LSTM")

// -----
%a = pd_op.data(name = "a", shape = [3, 1, 2])
%b = pd_op.data(name = "b", shape = [1, 1, 2])
%c = pd_op.data(name = "c", shape = [2, 2])
%list = pd_builtin.combine(%b)
%list2 = pd_builtin.combine(%c)
// expected-error @below {{a cell takes 2 weights and 2 biases}}
pd_op.rnn(%a, %list, %list2, hidden_size = 2)

// -----
%a = pd_op.data(name = "a", shape = [3, 1, 2])
%b = pd_op.data(name = "b", shape = [1, 1, 2])
%c = pd_op.data(name = "c", shape = [2, 2])
%d = pd_op.data(name = "d", shape = [3], dtype = i32)
%list = pd_builtin.combine(%b)
%list2 = pd_builtin.combine(%c, %c)
// expected-error @below {{'sequence_length' must be [batch]}}
pd_op.rnn(%a, %list, %list2, sequence_length = %d, hidden_size = 2)

// -----
%a = pd_op.data(name = "a", shape = [1, 2])
%b = pd_op.data(name = "b", shape = [2, 6])
// expected-error @below {{'input' must be [batch, 3 * hidden]}}
pd_op.gru_unit(%a, %a, %b)

// -----
%a = pd_op.data(name = "a", shape = [1, 6])
%b = pd_op.data(name = "b", shape = [1, 2])
%c = pd_op.data(name = "c", shape = [2, 2])
// expected-error @below {{'weight' must be [hidden, 3 * hidden]}}
pd_op.gru_unit(%a, %b, %c)

// -----
%a = pd_op.data(name = "a", shape = [1, 6])
%b = pd_op.data(name = "b", shape = [1, 2])
%c = pd_op.data(name = "c", shape = [2, 6])
%d = pd_op.data(name = "d", shape = [6])
// expected-error @below {{'bias' must be [1, 3 * hidden]}}
pd_op.gru_unit(%a, %b, %c, bias = %d)

// -----
%a = pd_op.data(name = "a", shape = [])
// expected-error @below {{'x' must not be 0-d}}
pd_op.fake_channel_wise_quantize_abs_max(%a)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%b = pd_op.data(name = "b", shape = [2])
%c = pd_op.data(name = "c", shape = [1])
%list = pd_builtin.combine(%b, %c, %c)
// expected-error @below {{it takes one or two scales}}
pd_op.fake_channel_wise_dequantize_max_abs(%a, %list)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
%b = pd_op.data(name = "b", shape = [2])
%c = pd_op.data(name = "c", shape = [1])
%list = pd_builtin.combine(%b, %c)
// expected-error @below {{each scale needs an entry in 'quant_bits'}}
pd_op.fake_channel_wise_dequantize_max_abs(%a, %list)

// -----
%a = pd_op.data(name = "a", shape = [1, 32], dtype = f16)
%b = pd_op.data(name = "b", shape = [16, 64], dtype = i8)
%c = pd_op.data(name = "c", shape = [16], dtype = f16)
// expected-error @below {{'x' and 'weight' must have the same last size}}
pd_op.weight_only_linear(%a, %b, %c, weight_dtype = "int8")

// -----
%a = pd_op.data(name = "a", shape = [1, 32], dtype = f16)
%b = pd_op.data(name = "b", shape = [16, 32], dtype = i8)
%c = pd_op.data(name = "c", shape = [16], dtype = f16)
// expected-error @below {{the matrix must fill whole tiles}}
pd_op.weight_only_linear(%a, %b, %c, weight_dtype = "int8")

// -----
%a = pd_op.data(name = "a", shape = [1, 64], dtype = f16)
%b = pd_op.data(name = "b", shape = [16, 64], dtype = i8)
%c = pd_op.data(name = "c", shape = [8], dtype = f16)
// expected-error @below {{'weight_scale' must hold a scale for each column}}
pd_op.weight_only_linear(%a, %b, %c, weight_dtype = "int8")

// -----
%a = pd_op.data(name = "a", shape = [1, 64], dtype = f16)
%b = pd_op.data(name = "b", shape = [16, 64], dtype = i8)
%c = pd_op.data(name = "c", shape = [16], dtype = f16)
%d = pd_op.data(name = "d", shape = [8], dtype = f16)
// expected-error @below {{'bias' must match the columns}}
pd_op.weight_only_linear(%a, %b, %c, bias = %d, weight_dtype = "int8")
