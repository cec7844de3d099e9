// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%m = pd_builtin.constant(values = [1, -2, 3, 4, 0, -6], shape = [2, 3])
%a = pd_builtin.constant(values = [1, 2, 3, 4], shape = [2, 2])
%v = pd_builtin.constant(values = [1, -1], shape = [2])
%u = pd_builtin.constant(values = [1, 2, 3], shape = [3])
%w = pd_builtin.constant(values = [0, 1, -1], shape = [3])
%batch = pd_builtin.constant(values = [1, 2, 3, 4], shape = [1, 2, 2])
%pair = pd_builtin.combine(%a, %m)

%matmul = pd_op.matmul(%a, %m)
pd_op.fetch(%matmul, name = "matmul", col = 0)
// CHECK{LITERAL}: matmul: float32[2, 3] = [[9, -2, -9], [19, -6, -15]]
%gram = pd_op.matmul(%m, %m, transpose_y = true)
pd_op.fetch(%gram, name = "gram", col = 1)
// CHECK-NEXT{LITERAL}: gram: float32[2, 2] = [[14, -14], [-14, 52]]
%row_times = pd_op.matmul(%v, %m)
pd_op.fetch(%row_times, name = "row_times", col = 2)
// CHECK-NEXT: row_times: float32[3] = [-3, -2, 9]
%bmm = pd_op.bmm(%batch, %batch)
pd_op.fetch(%bmm, name = "bmm", col = 3)
// CHECK-NEXT{LITERAL}: bmm: float32[1, 2, 2] = [[[7, 10], [15, 22]]]
%einsum, %cache, %shapes = pd_op.einsum(%pair, equation = "ij,jk->ki")
pd_op.fetch(%einsum, name = "einsum", col = 4)
// CHECK-NEXT{LITERAL}: einsum: float32[3, 2] = [[9, 19], [-2, -6], [-9, -15]]
%dot = pd_op.dot(%u, %w)
pd_op.fetch(%dot, name = "dot", col = 5)
// CHECK-NEXT: dot: float32[] = -1
%mv = pd_op.mv(%m, %u)
pd_op.fetch(%mv, name = "mv", col = 6)
// CHECK-NEXT: mv: float32[2] = [6, -14]
%addmm = pd_op.addmm(%u, %a, %m, beta = 10, alpha = 2)
pd_op.fetch(%addmm, name = "addmm", col = 7)
// CHECK-NEXT{LITERAL}: addmm: float32[2, 3] = [[28, 16, 12], [48, 8, 0]]
%baddbmm = pd_op.baddbmm(%batch, %batch, %batch, beta = -1)
pd_op.fetch(%baddbmm, name = "baddbmm", col = 8)
// CHECK-NEXT{LITERAL}: baddbmm: float32[1, 2, 2] = [[[6, 8], [12, 18]]]
%linear_v2 = pd_op.linear_v2(%a, %m, %u)
pd_op.fetch(%linear_v2, name = "linear_v2", col = 9)
// CHECK-NEXT{LITERAL}: linear_v2: float32[2, 3] = [[10, 0, -6], [20, -4, -12]]
%fc = pd_op.fc(%a, %m, bias = %u, activation_type = "relu")
pd_op.fetch(%fc, name = "fc", col = 10)
// CHECK-NEXT{LITERAL}: fc: float32[2, 3] = [[10, 0, 0], [20, 0, 0]]
%bilinear = pd_op.bilinear(%a, %a, %batch)
pd_op.fetch(%bilinear, name = "bilinear", col = 11)
// CHECK-NEXT{LITERAL}: bilinear: float32[2, 1] = [[27], [133]]
%cross = pd_op.cross(%u, %w)
pd_op.fetch(%cross, name = "cross", col = 12)
// CHECK-NEXT: cross: float32[3] = [-5, 1, 1]
%kron = pd_op.kron(%v, %u)
pd_op.fetch(%kron, name = "kron", col = 13)
// CHECK-NEXT: kron: float32[6] = [1, 2, 3, -1, -2, -3]
%trace = pd_op.trace(%m, offset = 1)
pd_op.fetch(%trace, name = "trace", col = 14)
// CHECK-NEXT: trace: float32[] = -8
%inverse = pd_op.inverse(%a)
pd_op.fetch(%inverse, name = "inverse", col = 15)
// CHECK-NEXT{LITERAL}: inverse: float32[2, 2] = [[-2, 1], [1.5, -0.5]]
%det = pd_op.det(%a)
pd_op.fetch(%det, name = "det", col = 16)
// CHECK-NEXT: det: float32[] = -2
