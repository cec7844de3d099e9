// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6], shape = [2, 3])
%copied = pd_op.full_int_array(value = [0, -1, 1])
%ends = pd_op.full_int_array(value = [0, -1])
%none = pd_op.full_int_array(value = [])
%sections = pd_op.full_int_array(value = [1, -1])
%last = pd_op.full(shape = [1], value = -1, dtype = i32)
%first = pd_op.full(shape = [1], value = 0, dtype = i32)

%shape = pd_op.shape(%x)
%shape64 = pd_op.shape64(%x)
%count = pd_op.numel(%x)
%is_empty = pd_op.is_empty(%none)

%reshaped = pd_op.reshape(%x, %copied)
%flat = pd_op.flatten(%reshaped, start_axis = 0, stop_axis = 1)
%wider = pd_op.unsqueeze(%x, %ends)
%squeezed = pd_op.squeeze(%wider, %none)
// A named axis stays if its size is not 1.
%kept = pd_op.squeeze(%reshaped, %ends)
%turned = pd_op.transpose(%x, perm = [1, 0])

%parts = pd_op.split(%x, %sections, %last)
%head, %tail = pd_builtin.split(%parts)
%swapped = pd_builtin.combine(%tail, %head)
%joined = pd_op.concat(%swapped, %last)
%halves = pd_op.split_with_num(%x, %first, num = 2)
%stacked = pd_op.stack(%halves, axis = -1)
%columns = pd_op.unbind(%x, axis = 1)
%column = pd_builtin.slice(%columns, index = 2)
%rows = pd_op.unstack(%x, num = 2)
%row = pd_builtin.slice(%rows, index = 1)

pd_op.fetch(%shape, name = "shape", col = 0)
// CHECK{LITERAL}: shape: int32[2] = [2, 3]
pd_op.fetch(%shape64, name = "shape64", col = 1)
// CHECK{LITERAL}: shape64: int64[2] = [2, 3]
pd_op.fetch(%count, name = "count", col = 2)
// CHECK{LITERAL}: count: int64[] = 6
pd_op.fetch(%is_empty, name = "is_empty", col = 3)
// CHECK{LITERAL}: is_empty: bool[] = true
pd_op.fetch(%reshaped, name = "reshaped", col = 4)
// CHECK{LITERAL}: reshaped: float32[2, 3, 1] = [[[1], [2], [3]], [[4], [5], [6]]]
pd_op.fetch(%flat, name = "flat", col = 5)
// CHECK{LITERAL}: flat: float32[6, 1] = [[1], [2], [3], [4], [5], [6]]
pd_op.fetch(%wider, name = "wider", col = 6)
// CHECK{LITERAL}: wider: float32[1, 2, 3, 1] = [[[[1], [2], [3]], [[4], [5], [6]]]]
pd_op.fetch(%squeezed, name = "squeezed", col = 7)
// CHECK{LITERAL}: squeezed: float32[2, 3] = [[1, 2, 3], [4, 5, 6]]
pd_op.fetch(%kept, name = "kept", col = 8)
// CHECK{LITERAL}: kept: float32[2, 3] = [[1, 2, 3], [4, 5, 6]]
pd_op.fetch(%turned, name = "turned", col = 9)
// CHECK{LITERAL}: turned: float32[3, 2] = [[1, 4], [2, 5], [3, 6]]
pd_op.fetch(%head, name = "head", col = 10)
// CHECK{LITERAL}: head: float32[2, 1] = [[1], [4]]
pd_op.fetch(%tail, name = "tail", col = 11)
// CHECK{LITERAL}: tail: float32[2, 2] = [[2, 3], [5, 6]]
pd_op.fetch(%joined, name = "joined", col = 12)
// CHECK{LITERAL}: joined: float32[2, 3] = [[2, 3, 1], [5, 6, 4]]
pd_op.fetch(%stacked, name = "stacked", col = 13)
// CHECK{LITERAL}: stacked: float32[1, 3, 2] = [[[1, 4], [2, 5], [3, 6]]]
pd_op.fetch(%column, name = "column", col = 14)
// CHECK{LITERAL}: column: float32[2] = [3, 6]
pd_op.fetch(%row, name = "row", col = 15)
// CHECK{LITERAL}: row: float32[3] = [4, 5, 6]
