// RUN: xpir-opt %s -p 'auto-cast{level=O0}' | filecheck %s --check-prefix O0
// RUN: xpir-opt %s -p 'auto-cast{level=OD}' | filecheck %s --check-prefix OD
// RUN: xpir-opt %s -p 'auto-cast{level=O1}' | filecheck %s --check-prefix O1
// RUN: xpir-opt %s -p 'auto-cast{level=O2 dtype=bfloat16}' | filecheck %s --check-prefix O2
// RUN: xpir-opt %s -p 'auto-cast{level=O2 promote=false}' | filecheck %s --check-prefix PURE
// RUN: xpir-opt %s -p 'auto-cast{allow=softmax,elementwise_add block=pd_op.matmul}' \
// RUN:   | filecheck %s --check-prefix LISTS

%x = pd_op.data(name = "x", shape = [2, 4])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<4x4xf32>
%ones = pd_op.full(shape = [4], value = 1.0)
%allowed = pd_op.matmul(%x, %w)
%follows = pd_op.relu(%allowed)
%promoted = pd_op.add(%follows, %ones)
%blocked = pd_op.softmax(%follows)
pd_op.fetch(%promoted, name = "promoted", col = 0)
pd_op.fetch(%blocked, name = "blocked", col = 1)

// O0 casts nothing.
// O0-NOT: f16
// O0:     pd_op.fetch

// At OD only allowed ops run low.
// OD: %allowed = {{.*}} : tensor<2x4xf16>
// OD: %follows = {{.*}} : tensor<2x4xf32>

// At O1 other ops follow their operands, and float32 wins. An op without operands is left alone.
// O1: %w = {{.*}} : tensor<4x4xf32>
// O1: %ones = {{.*}} : tensor<4xf32>
// O1: %allowed = {{.*}} : tensor<2x4xf16>
// O1: %follows = pd_op.relu(%allowed) : tensor<2x4xf16>
// O1: [[WIDE:%.*]] = pd_op.cast(%follows, dtype = f32)
// O1-NEXT: %promoted = pd_op.add([[WIDE]], %ones) : tensor<2x4xf32>
// O1-NEXT: %blocked = pd_op.softmax([[WIDE]]) : tensor<2x4xf32>

// O2 stores parameters low and blocks less. Inputs and outputs keep their types.
// O2: %x = {{.*}} : tensor<2x4xf32>
// O2: %w = {{.*}} : tensor<4x4xbf16>
// O2: %promoted = {{.*}} : tensor<2x4xf32>
// O2: %blocked = {{.*}} : tensor<2x4xbf16>
// O2: [[BACK:%.*]] = pd_op.cast(%blocked, dtype = f32)
// O2: pd_op.fetch([[BACK]], name = "blocked", col = 1) : tensor<2x4xf32>

// Without promotion a float32 operand is narrowed instead.
// PURE: [[ONES:%.*]] = pd_op.cast(%ones, dtype = f16)
// PURE: %promoted = pd_op.add(%follows, [[ONES]]) : tensor<2x4xf16>

// A user's entry, in either spelling, takes the op off the opposite default list.
// LISTS: %allowed = {{.*}} : tensor<2x4xf32>
// LISTS: %promoted = {{.*}} : tensor<2x4xf16>
// LISTS: %blocked = {{.*}} : tensor<2x4xf16>
