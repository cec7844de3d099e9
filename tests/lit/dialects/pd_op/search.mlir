// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [3, 1, 4, 1, 5], shape = [5])
%m = pd_builtin.constant(values = [1, -2, 3, 4, 0, -6], shape = [2, 3])
%runs = pd_builtin.constant(values = [2, 2, 0, 1, 1, 2], shape = [6], dtype = i64)
%steps = pd_builtin.constant(values = [1, 3, 3, 5], shape = [4])
%one = pd_builtin.constant(values = [1], shape = [], dtype = i64)
%two = pd_builtin.constant(values = [2], shape = [], dtype = i64)

%argmax = pd_op.argmax(%m, %one)
pd_op.fetch(%argmax, name = "argmax", col = 0)
// CHECK:      argmax: int64[2] = [2, 0]
%argmin = pd_op.argmin(%m, %one, flatten = true, dtype = i32)
pd_op.fetch(%argmin, name = "argmin", col = 1)
// CHECK-NEXT: argmin: int32[] = 5
%sorted, %order = pd_op.argsort(%x, descending = true, stable = true)
pd_op.fetch(%sorted, name = "sorted", col = 2)
// CHECK-NEXT: sorted: float32[5] = [5, 4, 3, 1, 1]
pd_op.fetch(%order, name = "order", col = 3)
// CHECK-NEXT: order: int64[5] = [4, 2, 0, 1, 3]
%top, %top_at = pd_op.topk(%m, %two)
pd_op.fetch(%top, name = "top", col = 4)
// CHECK-NEXT{LITERAL}: top: float32[2, 2] = [[3, 1], [4, 0]]
pd_op.fetch(%top_at, name = "top_at", col = 5)
// CHECK-NEXT{LITERAL}: top_at: int64[2, 2] = [[2, 0], [0, 1]]
%bottom, %bottom_at = pd_op.topk(%m, %one, axis = 0, largest = false)
pd_op.fetch(%bottom, name = "bottom", col = 6)
// CHECK-NEXT{LITERAL}: bottom: float32[1, 3] = [[1, -2, -6]]
pd_op.fetch(%bottom_at, name = "bottom_at", col = 7)
// CHECK-NEXT{LITERAL}: bottom_at: int64[1, 3] = [[0, 0, 1]]
%third, %third_at = pd_op.kthvalue(%x, k = 3)
pd_op.fetch(%third, name = "third", col = 8)
// CHECK-NEXT: third: float32[] = 3
pd_op.fetch(%third_at, name = "third_at", col = 9)
// CHECK-NEXT: third_at: int64[] = 0
%mode, %mode_at = pd_op.mode(%x)
pd_op.fetch(%mode, name = "mode", col = 10)
// CHECK-NEXT: mode: float32[] = 1
pd_op.fetch(%mode_at, name = "mode_at", col = 11)
// CHECK-NEXT: mode_at: int64[] = 3
%peak, %peak_at = pd_op.cummax(%x)
pd_op.fetch(%peak, name = "peak", col = 12)
// CHECK-NEXT: peak: float32[5] = [3, 3, 4, 4, 5]
pd_op.fetch(%peak_at, name = "peak_at", col = 13)
// CHECK-NEXT: peak_at: int64[5] = [0, 0, 2, 2, 4]
%trough, %trough_at = pd_op.cummin(%x)
pd_op.fetch(%trough, name = "trough", col = 14)
// CHECK-NEXT: trough: float32[5] = [3, 1, 1, 1, 1]
pd_op.fetch(%trough_at, name = "trough_at", col = 15)
// CHECK-NEXT: trough_at: int64[5] = [0, 1, 1, 3, 3]
%nonzero = pd_op.nonzero(%runs)
pd_op.fetch(%nonzero, name = "nonzero", col = 16)
// CHECK-NEXT{LITERAL}: nonzero: int64[5, 1] = [[0], [1], [3], [4], [5]]
%searchsorted = pd_op.searchsorted(%steps, %x)
pd_op.fetch(%searchsorted, name = "searchsorted", col = 17)
// CHECK-NEXT: searchsorted: int64[5] = [1, 0, 3, 0, 3]
%after = pd_op.searchsorted(%steps, %x, right = true)
pd_op.fetch(%after, name = "after", col = 18)
// CHECK-NEXT: after: int64[5] = [3, 1, 3, 1, 4]
%distinct, %first, %inverse, %counts = pd_op.unique(%runs, return_index = true, return_inverse = true, return_counts = true, is_sorted = true)
pd_op.fetch(%distinct, name = "distinct", col = 19)
// CHECK-NEXT: distinct: int64[3] = [0, 1, 2]
pd_op.fetch(%first, name = "first", col = 20)
// CHECK-NEXT: first: int64[3] = [2, 3, 0]
pd_op.fetch(%inverse, name = "inverse", col = 21)
// CHECK-NEXT: inverse: int64[6] = [2, 2, 0, 1, 1, 2]
pd_op.fetch(%counts, name = "counts", col = 22)
// CHECK-NEXT: counts: int64[3] = [1, 2, 3]
%heads, %run_of, %lengths = pd_op.unique_consecutive(%runs, return_inverse = true, return_counts = true)
pd_op.fetch(%heads, name = "heads", col = 23)
// CHECK-NEXT: heads: int64[4] = [2, 0, 1, 2]
pd_op.fetch(%run_of, name = "run_of", col = 24)
// CHECK-NEXT: run_of: int64[6] = [0, 0, 1, 2, 2, 3]
pd_op.fetch(%lengths, name = "lengths", col = 25)
// CHECK-NEXT: lengths: int64[4] = [2, 1, 2, 1]
%bincount = pd_op.bincount(%runs, minlength = %two)
pd_op.fetch(%bincount, name = "bincount", col = 26)
// CHECK-NEXT: bincount: int64[3] = [1, 2, 3]
