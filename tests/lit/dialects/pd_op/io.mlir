// RUN: %roundtrip
// RUN: xpir-run %s --shape x=2x3 | filecheck %s

%x = pd_op.data(name = "x", shape = [-1, 3])
%size = pd_op.shape(%x)
%c = pd_builtin.constant(values = [1.5, -inf], shape = [2])
%pair = pd_builtin.combine(%size, %c)
%first, %second = pd_builtin.split(%pair)
%again = pd_builtin.slice(%pair, index = 1)

// Outputs come in the order of `col`.
pd_op.fetch(%again, name = "again", col = 2)
pd_op.fetch(%first, name = "first", col = 0)
pd_op.fetch(%second, name = "second", col = 1)
// CHECK:      first: int32[2] = [2, 3]
// CHECK-NEXT: second: float32[2] = [1.5, -inf]
// CHECK-NEXT: again: float32[2] = [1.5, -inf]
