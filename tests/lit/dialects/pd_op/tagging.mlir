// RUN: %roundtrip
// RUN: xpir-run %s

// A change of tag costs 2. That outweighs the gain of 1 at the second step, but not that of 5.
%emission = pd_builtin.constant(values = [3, 0, 0, 1, 3, 0, 3, 0, 0, 5, 9, 0], shape = [2, 3, 2])
%transition = pd_builtin.constant(values = [0, 0, 0, 0, 0, -2, -2, 0], shape = [4, 2])
%length = pd_builtin.constant(values = [3, 2], shape = [2], dtype = i64)
%label = pd_builtin.constant(values = [0, 1, 0, 0, 1, 0], shape = [2, 3], dtype = i64)
%path = pd_op.crf_decoding(%emission, %transition, %length)
check.expect_close(%path, values = [0, 0, 0, 0, 1, 0], shape = [2, 3], dtype = i64)
%right = pd_op.crf_decoding(%emission, %transition, %length, label = %label)
check.expect_close(%right, values = [1, 0, 1, 1, 1, 0], shape = [2, 3], dtype = i64)
// These come from summing over every path.
%loss = pd_op.linear_chain_crf(%emission, %transition, %label, %length)
check.expect_close(%loss, values = [3.101362, 0.349249], shape = [2, 1])

%ids = pd_builtin.constant(values = [1, 1, 0, 1, 2, 2, 2, 3, 3, 4], shape = [2, 5], dtype = i64)
%steps = pd_builtin.constant(values = [5, 3], shape = [2], dtype = i64)
%aligned, %counts = pd_op.ctc_align(%ids, %steps, padding_value = 9)
check.expect_close(%aligned, values = [1, 1, 2, 9, 9, 2, 3, 9, 9, 9], shape = [2, 5], dtype = i64)
check.expect_close(%counts, values = [3, 2], shape = [2, 1], dtype = i64)

// [1, 1, 0, 1, 2] is two deletions from [1, 0, 2], and [2, 2, 3] two edits from [3, 2].
%refs = pd_builtin.constant(values = [1, 0, 2, 3, 2, 7], shape = [2, 3], dtype = i64)
%batch, %distances = pd_op.edit_distance(%ids, %refs, %steps, %length, normalized = true)
check.expect_close(%batch, values = [2], shape = [1], dtype = i64)
check.expect_close(%distances, values = [0.666667, 1], shape = [2, 1])
