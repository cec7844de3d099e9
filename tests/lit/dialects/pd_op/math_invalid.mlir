// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{'x' must hold one of i1, ui8}}
%y = pd_op.bitwise_not(%x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%alpha = pd_op.data(name = "alpha", shape = [2])
// expected-error @below {{'alpha' must hold 3 slopes}}
%y = pd_op.prelu(%x, %alpha, mode = "channel")

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{the size of axis 1 must be a multiple of 2}}
%y = pd_op.swiglu(%x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%y = pd_op.data(name = "y", shape = [2])
// expected-error @below {{the shapes do not broadcast}}
%z = pd_op.add(%x, %y)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%y = pd_op.data(name = "y", shape = [3], dtype = i64)
// expected-error @below {{the operands must have one element type}}
%z = pd_op.less_than(%x, %y)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{axis 2 is out of range for rank 2}}
%y = pd_op.logsumexp(%x, axis = [2])

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{the contracted sizes must be equal}}
%y = pd_op.matmul(%x, %x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
// expected-error @below {{'x' must hold square matrices}}
%y = pd_op.inverse(%x)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%all = pd_builtin.combine(%x)
// expected-error @below {{each term must have a label for each axis}}
%y, %cache, %shapes = pd_op.einsum(%all, equation = "ijk->i")

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%all = pd_builtin.combine(%x)
// expected-error @below {{the result's labels must occur in an operand}}
%y, %cache, %shapes = pd_op.einsum(%all, equation = "ij->k")

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%label = pd_op.data(name = "label", shape = [2, 3], dtype = i64)
// expected-error @below {{'label' must hold one class for each row}}
%softmax, %loss = pd_op.cross_entropy_with_softmax(%x, %label)

// -----
%x = pd_op.data(name = "x", shape = [2, 3])
%k = pd_builtin.constant(values = [4], dtype = i64)
// expected-error @below {{'k' is 4, but the axis has 3 elements}}
%y, %indices = pd_op.topk(%x, %k)
