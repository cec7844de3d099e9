// RUN: xpir-opt %s -p 'legalize{target=pdmodel}' | filecheck %s

// Paddle 2.6's digamma is NaN at 0.
// CHECK: pd_op.reciprocal
// CHECK: pd_op.digamma
// CHECK: pd_op.where
%x = pd_op.data(name = "x", shape = [2])
%y = pd_op.digamma(%x)
pd_op.fetch(%y, name = "y", col = 0)
