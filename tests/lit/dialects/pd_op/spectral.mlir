// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s
// RUN: xpir-opt %s -o %t.pdmodel && xpir-run %t.pdmodel | filecheck %s

%x = pd_builtin.constant(values = [1, 2, 4, 9], shape = [4])
%half = pd_op.fft_r2c(%x, axes = [0], forward = true, onesided = true)
%whole = pd_op.fft_r2c(%x, axes = [0], normalization = "ortho", forward = false, onesided = false)
%back = pd_op.fft_c2r(%half, axes = [0], forward = false)
%again = pd_op.fft_c2c(%whole, axes = [-1], normalization = "ortho", forward = true)
%again_real = pd_op.real(%again)
%columns = pd_op.frame(%x, frame_length = 2, hop_length = 1)
%rows = pd_op.frame(%x, frame_length = 2, hop_length = 1, axis = 0)
%joined = pd_op.overlap_add(%columns, hop_length = 1)
%spread = pd_op.overlap_add(%rows, hop_length = 2, axis = 0)

pd_op.fetch(%half, name = "half", col = 0)
// CHECK{LITERAL}: half: complex64[3] = [16+0j, -3+7j, -6+0j]
pd_op.fetch(%whole, name = "whole", col = 1)
// CHECK{LITERAL}: whole: complex64[4] = [8+0j, -1.5-3.5j, -3+0j, -1.5+3.5j]
pd_op.fetch(%back, name = "back", col = 2)
// CHECK{LITERAL}: back: float32[4] = [1, 2, 4, 9]
pd_op.fetch(%again_real, name = "again", col = 3)
// CHECK{LITERAL}: again: float32[4] = [1, 2, 4, 9]
pd_op.fetch(%columns, name = "columns", col = 4)
// CHECK{LITERAL}: columns: float32[2, 3] = [[1, 2, 4], [2, 4, 9]]
pd_op.fetch(%joined, name = "joined", col = 5)
// CHECK{LITERAL}: joined: float32[4] = [1, 4, 8, 9]
pd_op.fetch(%spread, name = "spread", col = 6)
// CHECK{LITERAL}: spread: float32[6] = [1, 2, 2, 4, 4, 9]
