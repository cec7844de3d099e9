// RUN: xpir-opt %s -p convert-to-mixed-precision | filecheck %s --check-prefix=DEPLOYED
// RUN: xpir-opt %s -p to-float32 | filecheck %s --check-prefix=WIDE
// RUN: xpir-opt %s -p 'extract{inputs=exp#0 outputs=softmax#0}' | filecheck %s --check-prefix=PART

%x = pd_op.data(name = "x", shape = [-1, 4], dtype = f16)
%two = pd_op.full(shape = [1], value = 2.0, dtype = f16)
%doubled = pd_op.multiply(%x, %two)
%wide = pd_op.cast(%doubled, dtype = f32)
%powers = pd_op.exp(%wide)
%shares = pd_op.softmax(%powers)
pd_op.fetch(%shares, name = "shares", col = 0)
pd_op.fetch(%doubled, name = "doubled", col = 1)

// Paddle Inference blocks exp as auto_cast does, but runs softmax low although its operand is not.
// DEPLOYED:      %powers = pd_op.exp(%wide) : tensor<?x4xf32>
// DEPLOYED-NEXT: %[[LOW:.*]] = pd_op.cast(%powers, dtype = f16)
// DEPLOYED-NEXT: %shares = pd_op.softmax(%[[LOW]]) : tensor<?x4xf16>

// Only the inputs and outputs keep their low type.
// WIDE:      %x = pd_op.data({{.*}}) : tensor<?x4xf16>
// WIDE-NEXT: %[[X:.*]] = pd_op.cast(%x, dtype = f32)
// WIDE-NEXT: %two = pd_op.full(shape = [1], value = 2.0) : tensor<1xf32>
// WIDE-NEXT: %doubled = pd_op.multiply(%[[X]], %two) : tensor<?x4xf32>
// WIDE-NEXT: %powers = pd_op.exp(%doubled)
// WIDE:      %[[OUT:.*]] = pd_op.cast(%doubled, dtype = f16)
// WIDE-NEXT: pd_op.fetch(%[[OUT]], name = "doubled", col = 1) : tensor<?x4xf16>

// PART:      builtin.module {
// PART-NEXT: %[[IN:.*]] = pd_op.data(name = "exp#0", shape = [-1, 4])
// PART-NEXT: %shares = pd_op.softmax(%[[IN]])
// PART-NEXT: pd_op.fetch(%shares, name = "softmax#0", col = 0)
// PART-NEXT: }
