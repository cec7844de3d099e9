// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6], shape = [2, 3])
%column = pd_builtin.constant(values = [7, 8], shape = [2, 1])
%target = pd_op.full_int_array(value = [1, -1, 2])
%times = pd_op.full_int_array(value = [2])
%shifts = pd_op.full_int_array(value = [-1])
%repeats = pd_builtin.constant(values = [0, 2, 1], shape = [3], dtype = i64)

%expanded = pd_op.expand(%column, %target)
%like = pd_op.expand_as(%column, y = %x)
%stated = pd_op.expand_as(%column, target_shape = [2, 2])
%pair = pd_builtin.combine(%column, %x)
%both = pd_op.broadcast_tensors(%pair)
%broadcast = pd_builtin.slice(%both, index = 0)
%tiled = pd_op.tile(%x, %times)
%twice = pd_op.repeat_interleave(%column, repeats = 2)
%each = pd_op.repeat_interleave_with_tensor_index(%x, %repeats, axis = 1)

%flipped = pd_op.flip(%x, axis = [0, -1])
%reversed = pd_op.reverse(%x, %shifts)
%rolled = pd_op.roll(%x, %shifts, axis = [1])
%rolled_flat = pd_op.roll(%x, %shifts)

pd_op.fetch(%expanded, name = "expanded", col = 0)
// CHECK{LITERAL}: expanded: float32[1, 2, 2] = [[[7, 7], [8, 8]]]
pd_op.fetch(%like, name = "like", col = 1)
// CHECK{LITERAL}: like: float32[2, 3] = [[7, 7, 7], [8, 8, 8]]
pd_op.fetch(%stated, name = "stated", col = 2)
// CHECK{LITERAL}: stated: float32[2, 2] = [[7, 7], [8, 8]]
pd_op.fetch(%broadcast, name = "broadcast", col = 3)
// CHECK{LITERAL}: broadcast: float32[2, 3] = [[7, 7, 7], [8, 8, 8]]
pd_op.fetch(%tiled, name = "tiled", col = 4)
// CHECK{LITERAL}: tiled: float32[2, 6] = [[1, 2, 3, 1, 2, 3], [4, 5, 6, 4, 5, 6]]
pd_op.fetch(%twice, name = "twice", col = 5)
// CHECK{LITERAL}: twice: float32[4, 1] = [[7], [7], [8], [8]]
pd_op.fetch(%each, name = "each", col = 6)
// CHECK{LITERAL}: each: float32[2, 3] = [[2, 2, 3], [5, 5, 6]]
pd_op.fetch(%flipped, name = "flipped", col = 7)
// CHECK{LITERAL}: flipped: float32[2, 3] = [[6, 5, 4], [3, 2, 1]]
pd_op.fetch(%reversed, name = "reversed", col = 8)
// CHECK{LITERAL}: reversed: float32[2, 3] = [[3, 2, 1], [6, 5, 4]]
pd_op.fetch(%rolled, name = "rolled", col = 9)
// CHECK{LITERAL}: rolled: float32[2, 3] = [[2, 3, 1], [5, 6, 4]]
pd_op.fetch(%rolled_flat, name = "rolled_flat", col = 10)
// CHECK{LITERAL}: rolled_flat: float32[2, 3] = [[2, 3, 4], [5, 6, 1]]
