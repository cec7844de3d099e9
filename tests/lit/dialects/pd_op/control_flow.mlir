// RUN: %roundtrip
// RUN: xpir-run %s 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix PRINTED < %t.err
// RUN: xpir-opt %s -p 'auto-cast{level=O1}' | filecheck %s --check-prefix CAST

// Multiplies by `w` three times, and logs the first two products.
%w = pd_builtin.constant(values = [1, 1, 0, 1], shape = [2, 2])
%x = pd_builtin.constant(values = [1, 0], shape = [1, 2])
%zero = pd_op.full(shape = [], value = 0, dtype = i64)
%three = pd_op.full(shape = [], value = 3, dtype = i64)
%start = pd_op.less_than(%zero, %three)
pd_op.assert(%start)
%empty = pd_op.create_array()
%count, %last, %log = pd_op.while(%start, %zero, %x, %empty) body {
^bb0(%i: tensor<i64>, %h: tensor<1x2xf32>, %so_far: !pd_op.array<tensor<1x2xf32>>):
  %product = pd_op.matmul(%h, %w)
  %next = pd_op.increment(%i)
  %again = pd_op.less_than(%next, %three)
  %longer = pd_op.if(%again) then {
    %written = pd_op.array_write_(%so_far, %product, %i)
    pd_op.yield(%written)
  } otherwise {
    pd_op.yield(%so_far)
  }
  // Its operand never changes, and still it prints in each iteration, up to `first_n`.
  %shown = pd_op.print(%three, message = "limit", first_n = 2)
  pd_op.yield(%again, %next, %product, %longer)
}
%rows, %sizes = pd_op.array_to_tensor(%log)
pd_op.fetch(%last, name = "last", col = 0)
pd_op.fetch(%rows, name = "rows", col = 1)
// CHECK:      last: float32[1, 2] = {{\[\[}}1, 3]]
// CHECK-NEXT: rows: float32[2, 2] = {{\[\[}}1, 1], [1, 2]]

// PRINTED:      limit int64[] [3]
// PRINTED-NEXT: limit int64[] [3]
// PRINTED-NOT:  limit

// The weight is cast once, outside the loop. What is carried or stored keeps its type.
// CAST:      [[W:%.*]] = pd_op.cast(%w, dtype = f16)
// CAST:      pd_op.while
// CAST:      %product = pd_op.matmul({{%.*}}, [[W]]) : tensor<1x2xf16>
// CAST:      [[WIDE:%.*]] = pd_op.cast(%product, dtype = f32)
// CAST:      pd_op.array_write_(%so_far, [[WIDE]], %i)
// CAST:      pd_op.yield(%again, %next, [[WIDE]], %longer)
