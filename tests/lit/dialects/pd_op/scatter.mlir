// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6], shape = [2, 3])
%rows = pd_builtin.constant(values = [10, 20, 30, 40, 50, 60], shape = [2, 3])
%pair = pd_builtin.constant(values = [10, 20], shape = [2])
%row = pd_builtin.constant(values = [10, 20, 30], shape = [1, 3])
%nine = pd_builtin.constant(values = [9], shape = [])
%twice = pd_builtin.constant(values = [1, 1], shape = [2], dtype = i64)
%points = pd_builtin.constant(values = [0, 2, 0, 2], shape = [2, 2], dtype = i64)
%places = pd_builtin.constant(values = [0, 0, 2], shape = [1, 3], dtype = i64)
%mask = pd_builtin.constant(values = [1, 0, 1], shape = [3], dtype = i1)
%last = pd_op.full_int_array(value = [-1])
%far = pd_op.full_int_array(value = [-100])
%back = pd_op.full_int_array(value = [-2])
%one = pd_op.full_int_array(value = [1])
%two = pd_op.full_int_array(value = [2])

// Without `overwrite`, a row's updates are summed and its old value is dropped.
%replaced = pd_op.scatter(%x, %twice, %rows)
%summed = pd_op.scatter(%x, %twice, %rows, overwrite = false)
%added = pd_op.scatter_nd_add(%x, %points, %pair)
%added_rows = pd_op.index_add(%x, %twice, %rows)
%indices = pd_builtin.combine(%twice, %twice)
%put = pd_op.index_put(%x, %indices, %pair)
%accumulated = pd_op.index_put(%x, %indices, %pair, accumulate = true)
%filled = pd_op.masked_fill(%x, %mask, %nine)

%assigned = pd_op.put_along_axis(%x, %places, %row, axis = 1)
%product = pd_op.put_along_axis(%x, %places, %row, axis = 1, reduce = "mul")
%mean = pd_op.put_along_axis(%x, %places, %row, axis = 1, reduce = "mean", include_self = false)
%least = pd_op.put_along_axis(%x, %places, %row, axis = 1, reduce = "amin", include_self = false)

%backward = pd_op.set_value(%x, %last, %far, %back, axes = [1], shape = [2], values = [7, 8])
%column = pd_op.set_value_with_tensor(%x, %pair, %one, %two, %one, axes = [1], decrease_axes = [1])

pd_op.fetch(%replaced, name = "replaced", col = 0)
// CHECK{LITERAL}: replaced: float32[2, 3] = [[1, 2, 3], [40, 50, 60]]
pd_op.fetch(%summed, name = "summed", col = 1)
// CHECK{LITERAL}: summed: float32[2, 3] = [[1, 2, 3], [50, 70, 90]]
pd_op.fetch(%added, name = "added", col = 2)
// CHECK{LITERAL}: added: float32[2, 3] = [[1, 2, 33], [4, 5, 6]]
pd_op.fetch(%added_rows, name = "added_rows", col = 3)
// CHECK{LITERAL}: added_rows: float32[2, 3] = [[1, 2, 3], [54, 75, 96]]
pd_op.fetch(%put, name = "put", col = 4)
// CHECK{LITERAL}: put: float32[2, 3] = [[1, 2, 3], [4, 20, 6]]
pd_op.fetch(%accumulated, name = "accumulated", col = 5)
// CHECK{LITERAL}: accumulated: float32[2, 3] = [[1, 2, 3], [4, 35, 6]]
pd_op.fetch(%filled, name = "filled", col = 6)
// CHECK{LITERAL}: filled: float32[2, 3] = [[9, 2, 9], [9, 5, 9]]
pd_op.fetch(%assigned, name = "assigned", col = 7)
// CHECK{LITERAL}: assigned: float32[2, 3] = [[20, 2, 30], [4, 5, 6]]
pd_op.fetch(%product, name = "product", col = 8)
// CHECK{LITERAL}: product: float32[2, 3] = [[200, 2, 90], [4, 5, 6]]
pd_op.fetch(%mean, name = "mean", col = 9)
// CHECK{LITERAL}: mean: float32[2, 3] = [[15, 2, 30], [4, 5, 6]]
pd_op.fetch(%least, name = "least", col = 10)
// CHECK{LITERAL}: least: float32[2, 3] = [[10, 2, 30], [4, 5, 6]]
pd_op.fetch(%backward, name = "backward", col = 11)
// CHECK{LITERAL}: backward: float32[2, 3] = [[8, 2, 7], [8, 5, 7]]
pd_op.fetch(%column, name = "column", col = 12)
// CHECK{LITERAL}: column: float32[2, 3] = [[1, 10, 3], [4, 20, 6]]
