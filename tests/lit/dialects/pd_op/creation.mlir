// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 2, 3, 4, 5, 6], shape = [2, 3])
%one = pd_op.full(shape = [1], value = 1, dtype = i32)
%two = pd_op.full(shape = [1], value = 2, dtype = i32)
%five = pd_op.full(shape = [1], value = 5, dtype = i32)
%minus = pd_op.full(shape = [1], value = -1, dtype = i32)
%half = pd_op.full(shape = [1], value = 0.5, dtype = f32)
%shape = pd_op.full_int_array(value = [1, 2])
%ids = pd_builtin.constant(values = [2, 0], shape = [2], dtype = i64)
%v = pd_builtin.constant(values = [7, 8], shape = [2])

%full = pd_op.full(shape = [2], value = -2.7, dtype = i32)
%ints = pd_op.full_int_array(value = [3, -1])
%computed = pd_op.full_with_tensor(%half, %shape)
%like = pd_op.full_like(%v, %five, dtype = i64)
%filled = pd_op.fill(%v, %half)
%batch = pd_op.full_batch_size_like(%x, shape = [1, -1], value = 4, input_dim_idx = 1, output_dim_idx = 1)
%listed = pd_op.assign_value(shape = [2, 1], values = [1.5, 2])
%empty = pd_op.empty(%shape, dtype = i32)
%empty_like = pd_op.empty_like(%v)

%copy = pd_op.assign(%v)
%shared = pd_op.share_data(%copy)
%moved = pd_op.memcpy(%shared)
%device = pd_op.memcpy_h2d(%moved, dst_place_type = 1)
%host = pd_op.memcpy_d2h(%device)

%down = pd_op.arange(%five, %one, %minus)
%spaced = pd_op.linspace(%one, %two, %five)
%truncated = pd_op.linspace(%minus, %two, %five, dtype = i32)
%powers = pd_op.logspace(%one, %five, %five, %two)
%eye = pd_op.eye(%two, %minus)
%hot = pd_op.one_hot(%ids, %five)
%mask = pd_op.sequence_mask(%ids, %minus, out_dtype = i1)
%vectors = pd_builtin.combine(%v, %spaced)
%grid = pd_op.meshgrid(%vectors)
%rows, %columns = pd_builtin.split(%grid)

%lower = pd_op.tril(%x)
%upper = pd_op.triu(%x, diagonal = 1)
%matrix = pd_op.diag(%v, offset = -1, padding_value = 9.0)
%vector = pd_op.diag(%x, offset = 1)
%embedded = pd_op.diag_embed(%v, offset = 1, dim1 = 1, dim2 = 0)
%below = pd_op.tril_indices(rows = 2, cols = 3)
%above = pd_op.triu_indices(row = 2, col = 3, offset = 1)

pd_op.fetch(%full, name = "full", col = 0)
// CHECK{LITERAL}: full: int32[2] = [-2, -2]
pd_op.fetch(%ints, name = "ints", col = 1)
// CHECK{LITERAL}: ints: int64[2] = [3, -1]
pd_op.fetch(%computed, name = "computed", col = 2)
// CHECK{LITERAL}: computed: float32[1, 2] = [[0.5, 0.5]]
pd_op.fetch(%like, name = "like", col = 3)
// CHECK{LITERAL}: like: int64[2] = [5, 5]
pd_op.fetch(%filled, name = "filled", col = 4)
// CHECK{LITERAL}: filled: float32[2] = [0.5, 0.5]
pd_op.fetch(%batch, name = "batch", col = 5)
// CHECK{LITERAL}: batch: float32[1, 3] = [[4, 4, 4]]
pd_op.fetch(%listed, name = "listed", col = 6)
// CHECK{LITERAL}: listed: float32[2, 1] = [[1.5], [2]]
pd_op.fetch(%empty, name = "empty", col = 7)
// CHECK{LITERAL}: empty: int32[1, 2] = [[0, 0]]
pd_op.fetch(%empty_like, name = "empty_like", col = 8)
// CHECK{LITERAL}: empty_like: float32[2] = [0, 0]
pd_op.fetch(%host, name = "host", col = 9)
// CHECK{LITERAL}: host: float32[2] = [7, 8]
pd_op.fetch(%down, name = "down", col = 10)
// CHECK{LITERAL}: down: int64[4] = [5, 4, 3, 2]
pd_op.fetch(%spaced, name = "spaced", col = 11)
// CHECK{LITERAL}: spaced: float32[5] = [1, 1.25, 1.5, 1.75, 2]
pd_op.fetch(%truncated, name = "truncated", col = 12)
// CHECK{LITERAL}: truncated: int32[5] = [-1, 0, 0, 1, 2]
pd_op.fetch(%powers, name = "powers", col = 13)
// CHECK{LITERAL}: powers: float32[5] = [2, 4, 8, 16, 32]
pd_op.fetch(%eye, name = "eye", col = 14)
// CHECK{LITERAL}: eye: float32[2, 2] = [[1, 0], [0, 1]]
pd_op.fetch(%hot, name = "hot", col = 15)
// CHECK{LITERAL}: hot: float32[2, 5] = [[0, 0, 1, 0, 0], [1, 0, 0, 0, 0]]
pd_op.fetch(%mask, name = "mask", col = 16)
// CHECK{LITERAL}: mask: bool[2, 2] = [[true, true], [false, false]]
pd_op.fetch(%rows, name = "rows", col = 17)
// CHECK{LITERAL}: rows: float32[2, 5] = [[7, 7, 7, 7, 7], [8, 8, 8, 8, 8]]
pd_op.fetch(%columns, name = "columns", col = 18)
// CHECK{LITERAL}: columns: float32[2, 5] = [[1, 1.25, 1.5, 1.75, 2], [1, 1.25, 1.5, 1.75, 2]]
pd_op.fetch(%lower, name = "lower", col = 19)
// CHECK{LITERAL}: lower: float32[2, 3] = [[1, 0, 0], [4, 5, 0]]
pd_op.fetch(%upper, name = "upper", col = 20)
// CHECK{LITERAL}: upper: float32[2, 3] = [[0, 2, 3], [0, 0, 6]]
pd_op.fetch(%matrix, name = "matrix", col = 21)
// CHECK{LITERAL}: matrix: float32[3, 3] = [[9, 9, 9], [7, 9, 9], [9, 8, 9]]
pd_op.fetch(%vector, name = "vector", col = 22)
// CHECK{LITERAL}: vector: float32[2] = [2, 6]
pd_op.fetch(%embedded, name = "embedded", col = 23)
// CHECK{LITERAL}: embedded: float32[3, 3] = [[0, 0, 0], [7, 0, 0], [0, 8, 0]]
pd_op.fetch(%below, name = "below", col = 24)
// CHECK{LITERAL}: below: int64[2, 3] = [[0, 1, 1], [0, 0, 1]]
pd_op.fetch(%above, name = "above", col = 25)
// CHECK{LITERAL}: above: int64[2, 3] = [[0, 0, 1], [1, 2, 2]]
