// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

// With weights of 1, a ReLU cell is a running sum: forwards, then backwards from the sequence's end.
%x = pd_builtin.constant(values = [1, 2, 4], shape = [3, 1, 1])
%length = pd_builtin.constant(values = [2], shape = [1], dtype = i32)
%h = pd_op.full(shape = [2, 1, 1], value = 0.0)
%w = pd_op.full(shape = [1, 1], value = 1.0)
%b = pd_op.full(shape = [1], value = 0.0)
%states = pd_builtin.combine(%h)
%weights = pd_builtin.combine(%w, %w, %w, %w, %b, %b, %b, %b)
%out, %scratch, %finals, %reserve = pd_op.rnn(%x, %states, %weights, sequence_length = %length,
    is_bidirec = true, input_size = 1, hidden_size = 1, mode = "RNN_RELU")
%final = pd_builtin.slice(%finals, index = 0)
pd_op.fetch(%out, name = "out", col = 0)
pd_op.fetch(%final, name = "final", col = 1)
// CHECK:      out: float32[3, 1, 2] = {{\[\[\[}}1, 3]], {{\[\[}}3, 2]], {{\[\[}}0, 0]]]
// CHECK-NEXT: final: float32[2, 1, 1] = {{\[\[\[}}3]], {{\[\[}}3]]]

// Update 0.25, reset 0.5 and candidate 4 + 0.5 * 2 * 2 = 6 move the state from 2 to 3.
%projected = pd_builtin.constant(values = [0.25, 0.5, 4], shape = [1, 3])
%previous = pd_op.full(shape = [1, 1], value = 2.0)
%recurrent = pd_builtin.constant(values = [0, 0, 2], shape = [1, 3])
%gates, %reset, %hidden = pd_op.gru_unit(%projected, %previous, %recurrent, activation = 0, gate_activation = 0)
pd_op.fetch(%hidden, name = "hidden", col = 2)
// CHECK-NEXT: hidden: float32[1, 1] = {{\[\[}}3]]
