// RUN: %roundtrip
// RUN: xpir-run %s
// The expected values are those of Paddle 3.3.1 on a CPU.

%logits = pd_builtin.constant(values = [0.5, 0.75, 1.5, -1, 1.75, -2.25, -2, 2, 1.75, -1, -1.75, -1, -2.25, 1.75, 0.5, 0.25, -1.25, -0.25], shape = [3, 2, 3])
%label = pd_builtin.constant(values = [1, 1, 2, 0], shape = [2, 2], dtype = i32)
%frames = pd_builtin.constant(values = [3, 2], shape = [2], dtype = i64)
%short = pd_builtin.constant(values = [2, 2], shape = [2], dtype = i64)
%words = pd_builtin.constant(values = [2, 1], shape = [2], dtype = i64)
%joint = pd_builtin.constant(values = [-1.5, -1, -0.25, -2.25, -1.25, -0.75, -0, -0.75, -1.25, -2, -0.25, -0.5, -0, -1.75, -1.75, -1.5, -0.25, -0.5, -1.25, -1, -0.25, -1, -1, -0.75, -0.5, -1.5, -0.75, -1.25, -1.5, -0.5, -2.25, -0.75, -1.25, -1.25, -1.75, -0.5], shape = [2, 2, 3, 3])
%frames32 = pd_builtin.constant(values = [2, 1], shape = [2], dtype = i32)
%words32 = pd_builtin.constant(values = [2, 1], shape = [2], dtype = i32)
%potentials = pd_builtin.constant(values = [2, 1, -1, 1.5, -0.75, -2, 0.25, 1.5, 0.5, -0.5, 1.75, -0.25, -0.75, -1.75, -1.5, 0.75, 1.25, -1], shape = [2, 3, 3])
%transitions = pd_builtin.constant(values = [0.5, 1.5, -1.75, -1.25, 0, 0.25, -0.5, -0.5, -1.75], shape = [3, 3])

%ctc, %ctc_slopes = pd_op.warpctc(%logits, %label, %frames, %words)
check.expect_close(%ctc, values = [6.21215, 3.28122], shape = [2, 1], atol = 1.0e-6)
check.expect_close(%ctc_slopes, values = [0.199908, -0.743313, 0.543406, -0.576654, 0.924006, -0.347352, -0.989808, 0.556447, 0.433361, 0.222333, 0.191058, -0.413391, 0.0140369, -0.233611, 0.219574, 0, 0, 0], shape = [3, 2, 3], atol = 1.0e-6)
%unalignable, %unused_a = pd_op.warpctc(%logits, %label, %short, %words)
check.expect_close(%unalignable, values = [0, 3.28122], shape = [2, 1], atol = 1.0e-6)
%rnnt, %rnnt_slopes = pd_op.warprnnt(%joint, %label, %frames32, %words32, fastemit_lambda = 0.5)
check.expect_close(%rnnt, values = [3.44957, 1.25], shape = [2], atol = 1.0e-6)
check.expect_close(%rnnt_slopes, values = [-0.212158, -1.18176, 0, -0.0473388, -1.11076, 0, -0.740503, 0, 0, 0, -0.318237, 0, 0, -0.389245, 0, -1, 0, 0, 0, 0, -1.5, -1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], shape = [2, 2, 3, 3], atol = 1.0e-6)
%scores, %path = pd_op.viterbi_decode(%potentials, %transitions, %frames)
check.expect_close(%scores, values = [6.5, 0.25], shape = [2], atol = 1.0e-6)
check.expect_close(%path, values = [0, 0, 1, 1, 2, 0], shape = [2, 3], dtype = i64)
%plain_scores, %plain_path = pd_op.viterbi_decode(%potentials, %transitions, %words, include_bos_eos_tag = false)
check.expect_close(%plain_scores, values = [4, 1.75], shape = [2], atol = 1.0e-6)
check.expect_close(%plain_path, values = [0, 0, 1, 0], shape = [2, 2], dtype = i64)
