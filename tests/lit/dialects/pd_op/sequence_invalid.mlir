// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%x = pd_op.data(name = "x", shape = [])
%lod = pd_op.data(name = "lod", shape = [4], dtype = i64)
// expected-error @below {{which a 0-d tensor lacks}}
pd_op.sequence_reverse(%x, %lod)

// -----
%x = pd_op.data(name = "x", shape = [5, 2])
%lod = pd_op.data(name = "lod", shape = [4, 1], dtype = i64)
// expected-error @below {{offsets must be}}
pd_op.sequence_reverse(%x, %lod)

// -----
%x = pd_op.data(name = "x", shape = [5, 2])
%lod = pd_op.data(name = "lod", shape = [4], dtype = i64)
// expected-error @below {{'context_length' must be positive}}
pd_op.sequence_conv(%x, %lod, %x, context_length = 0)

// -----
%x = pd_op.data(name = "x", shape = [5, 1], dtype = i64)
%lod = pd_op.data(name = "lod", shape = [4], dtype = i64)
// expected-error @below {{'win_size' must be positive}}
pd_op.sequence_enumerate(%x, %lod, win_size = 0)

// -----
%x = pd_op.data(name = "x", shape = [5, 2])
%lod = pd_op.data(name = "lod", shape = [4], dtype = i64)
%parts = pd_builtin.combine(%x, %x)
%lods = pd_builtin.combine(%lod)
// expected-error @below {{each tensor must have its offsets}}
pd_op.sequence_concat(%parts, %lods)

// -----
%x = pd_op.data(name = "x", shape = [5, 2])
%lod = pd_op.data(name = "lod", shape = [4], dtype = i64)
// expected-error @below {{'new_dim' must be positive}}
pd_op.sequence_reshape(%x, %lod, new_dim = 0)

// -----
%x = pd_op.data(name = "x", shape = [4])
%length = pd_op.data(name = "length", shape = [4], dtype = i64)
// expected-error @below {{'x' must be}}
pd_op.sequence_unpad(%x, %length)

// -----
%x = pd_op.data(name = "x", shape = [5, 4])
%lod = pd_op.data(name = "lod", shape = [4], dtype = i64)
%w = pd_op.data(name = "w", shape = [1, 4])
// expected-error @below {{'bias' must be}}
pd_op.lstm(%x, %lod, %w, %w)
