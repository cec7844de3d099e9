// xDSL's passes and xpir's go by the same traits, before lowering and after it.
// RUN: xpir-opt %s -p cse,dce | filecheck %s
// RUN: xdsl-opt %s -p canonicalize,cse,dce | filecheck %s
// RUN: xpir-opt %s -p lower-to-kernel | xdsl-opt -p cse,dce | filecheck %s

// CHECK: %spare = pd_op.data
%x = pd_op.data(name = "x", shape = [2])
%flag = pd_op.data(name = "flag", shape = [], dtype = i1)
%spare = pd_op.data(name = "spare", shape = [2])
%p = pd_op.full(shape = [1], value = 0.5)

// Two draws stay two, and one that nothing reads goes.
// CHECK:      %a = {{.*}}pd_op.bernoulli
// CHECK-NEXT: %b = {{.*}}pd_op.bernoulli
// CHECK-NOT:  pd_op.poisson
%a = pd_op.bernoulli(%x)
%b = pd_op.bernoulli(%x)
%unread = pd_op.poisson(%x)

// Dropout draws only in training.
// CHECK:      %c, %{{.*}}pd_op.dropout
// CHECK-NEXT: %d, %{{.*}}pd_op.dropout
// CHECK-NEXT: %e, %{{.*}}pd_op.dropout
// CHECK-NOT:  pd_op.dropout
%c, %c_mask = pd_op.dropout(%x, %p)
%d, %d_mask = pd_op.dropout(%x, %p)
%e, %e_mask = pd_op.dropout(%x, %p, is_test = true)
%f, %f_mask = pd_op.dropout(%x, %p, is_test = true)

// A region has the effects of what it holds.
// CHECK: %g = pd_op.if
// CHECK: %h = pd_op.if
%g = pd_op.if(%flag) then {
  %drawn = pd_op.bernoulli(%x)
  pd_op.yield(%drawn)
} otherwise {
  pd_op.yield(%x)
}
%h = pd_op.if(%flag) then {
  %drawn = pd_op.bernoulli(%x)
  pd_op.yield(%drawn)
} otherwise {
  pd_op.yield(%x)
}

// CHECK-NOT:  pd_op.exp
// CHECK:      pd_op.assert
// CHECK:      pd_op.while
// CHECK-NEXT: pd_op.print
%dead = pd_op.if(%flag) then {
  %y = pd_op.exp(%x)
  pd_op.yield(%y)
} otherwise {
  pd_op.yield(%x)
}
pd_op.if(%flag) then {
  pd_op.assert(%flag)
  pd_op.yield()
} otherwise {
  pd_op.yield()
}
pd_op.while(%flag) body {
  %printed = pd_op.print(%x)
  %again = pd_op.logical_not(%flag)
  pd_op.yield(%again)
}

// CHECK: pd_builtin.set_parameter
// CHECK: pd_op.fetch
%all = pd_builtin.combine(%a, %b, %c, %d, %e, %f, %g, %h)
%sum = pd_op.add_n(%all)
pd_builtin.set_parameter(%a, parameter_name = "state")
pd_op.fetch(%sum, name = "sum", col = 0)
pd_op.fetch(%e_mask, name = "mask", col = 1)
pd_op.fetch(%f_mask, name = "same_mask", col = 2)
