// RUN: xpir-opt %s -p 'auto-cast{level=O1}' | filecheck %s --check-prefix O1
// RUN: xpir-opt %s -p 'auto-cast{level=O2 promote=false}' | filecheck %s --check-prefix HALF
// RUN: xpir-opt %s -p 'auto-cast{level=O2 dtype=bfloat16 block=layer_norm}' \
// RUN:   | filecheck %s --check-prefix BRAIN

%x = pd_op.data(name = "x", shape = [2, 4])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<4x4xf32>
%stat = pd_builtin.parameter(parameter_name = "stat") : tensor<4xf32>
%gain = pd_builtin.parameter(parameter_name = "gain") : tensor<4xf32>
%h = pd_op.matmul(%x, %w)
%batch, %a, %b, %saved, %c, %d = pd_op.batch_norm(%h, %stat, %stat)
%layer, %mean, %e = pd_op.layer_norm(%h, scale = %gain)
%shared = pd_op.add(%h, %stat)
pd_op.fetch(%saved, name = "saved", col = 0)
pd_op.fetch(%mean, name = "mean", col = 1)

// Batch norm looks at x alone. Only its first result goes low.
// O1: pd_op.batch_norm(%h, %stat, %stat) : tensor<2x4xf16>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>

// Under float16 both norms' parameters stay float32, and are never cast down for them.
// HALF: %stat = {{.*}} : tensor<4xf32>
// HALF: %gain = {{.*}} : tensor<4xf32>
// HALF: pd_op.batch_norm(%h, %stat, %stat) : tensor<2x4xf16>
// HALF: pd_op.layer_norm(%h, scale = %gain) : tensor<2x4xf16>, tensor<2xf32>
// Another op that shares such a weight gets a cast of it.
// HALF: [[STAT:%.*]] = pd_op.cast(%stat, dtype = f16)
// HALF: %shared = pd_op.add(%h, [[STAT]])

// Under bfloat16 layer norm's are stored low, and widened where it runs in float32.
// BRAIN: %stat = {{.*}} : tensor<4xf32>
// BRAIN: %gain = {{.*}} : tensor<4xbf16>
// BRAIN: [[GAIN:%.*]] = pd_op.cast(%gain, dtype = f32)
// BRAIN: pd_op.layer_norm({{%.*}}, scale = [[GAIN]]) : tensor<2x4xf32>
