// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6], shape = [2, 3])
%last = pd_op.full_int_array(value = [-1])
%zero = pd_op.full_int_array(value = [0])
%far = pd_op.full_int_array(value = [-100])
%back = pd_op.full_int_array(value = [-2])
%box = pd_op.full_int_array(value = [-1, 2])
%corner = pd_op.full_int_array(value = [1, 1])
%axis = pd_op.full(shape = [1], value = 1, dtype = i32)
%index = pd_builtin.constant(values = [2, 0], shape = [2], dtype = i64)
%single = pd_builtin.constant(values = [1], shape = [], dtype = i64)
%column = pd_builtin.constant(values = [1, 0], shape = [2, 1], dtype = i64)
%points = pd_builtin.constant(values = [1, 2, 0, -2], shape = [2, 2], dtype = i64)
%mask = pd_builtin.constant(values = [1, 0, 1], shape = [3], dtype = i1)

// The range from -1 to 0 is empty, unless its axis is dropped.
%nothing = pd_op.slice(%x, %last, %zero, axes = [1])
%final = pd_op.slice(%x, %last, %zero, axes = [1], decrease_axis = [1])
%backward = pd_op.strided_slice(%x, %last, %far, %back, axes = [1])
%cropped = pd_op.crop(%x, %box, %corner)
%diagonal = pd_op.diagonal(%x, offset = 1)

%gathered = pd_op.gather(%x, %index, %axis)
%dropped = pd_op.gather(%x, %single, %axis)
%selected = pd_op.index_select(%x, %column)
%at_points = pd_op.gather_nd(%x, %points)
%sampled = pd_op.index_sample(%x, %column)
%taken = pd_op.take_along_axis(%x, %points, axis = 1)
%masked = pd_op.masked_select(%x, %mask)
%rows = pd_op.embedding(%column, %x, padding_idx = 0)

%other = pd_op.flip(%x, axis = [1])
%candidates = pd_builtin.combine(%x, %other)
%chosen = pd_op.multiplex(%candidates, %column)
%local = pd_op.shard_index(%index, index_num = 4, nshards = 2, shard_id = 1)

%ids = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6], shape = [3, 1, 2], dtype = i64)
%parents = pd_builtin.constant(values = [0, 0, 1, 0, 1, 1], shape = [3, 1, 2], dtype = i64)
%beams = pd_op.gather_tree(%ids, %parents)

pd_op.fetch(%nothing, name = "nothing", col = 0)
// CHECK{LITERAL}: nothing: float32[2, 0] = [[], []]
pd_op.fetch(%final, name = "final", col = 1)
// CHECK{LITERAL}: final: float32[2] = [3, 6]
pd_op.fetch(%backward, name = "backward", col = 2)
// CHECK{LITERAL}: backward: float32[2, 2] = [[3, 1], [6, 4]]
pd_op.fetch(%cropped, name = "cropped", col = 3)
// CHECK{LITERAL}: cropped: float32[1, 2] = [[5, 6]]
pd_op.fetch(%diagonal, name = "diagonal", col = 4)
// CHECK{LITERAL}: diagonal: float32[2] = [2, 6]
pd_op.fetch(%gathered, name = "gathered", col = 5)
// CHECK{LITERAL}: gathered: float32[2, 2] = [[3, 1], [6, 4]]
pd_op.fetch(%dropped, name = "dropped", col = 6)
// CHECK{LITERAL}: dropped: float32[2] = [2, 5]
pd_op.fetch(%selected, name = "selected", col = 7)
// CHECK{LITERAL}: selected: float32[2, 3] = [[4, 5, 6], [1, 2, 3]]
pd_op.fetch(%at_points, name = "at_points", col = 8)
// CHECK{LITERAL}: at_points: float32[2] = [6, 2]
pd_op.fetch(%sampled, name = "sampled", col = 9)
// CHECK{LITERAL}: sampled: float32[2, 1] = [[2], [4]]
pd_op.fetch(%taken, name = "taken", col = 10)
// CHECK{LITERAL}: taken: float32[2, 2] = [[2, 3], [4, 5]]
pd_op.fetch(%masked, name = "masked", col = 11)
// CHECK{LITERAL}: masked: float32[4] = [1, 3, 4, 6]
pd_op.fetch(%rows, name = "rows", col = 12)
// CHECK{LITERAL}: rows: float32[2, 1, 3] = [[[4, 5, 6]], [[0, 0, 0]]]
pd_op.fetch(%chosen, name = "chosen", col = 13)
// CHECK{LITERAL}: chosen: float32[2, 3] = [[3, 2, 1], [4, 5, 6]]
pd_op.fetch(%local, name = "local", col = 14)
// CHECK{LITERAL}: local: int64[2] = [0, -1]
pd_op.fetch(%beams, name = "beams", col = 15)
// CHECK{LITERAL}: beams: int64[3, 1, 2] = [[[1, 1]], [[4, 4]], [[5, 6]]]
