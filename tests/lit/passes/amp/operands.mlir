// RUN: xpir-opt %s --split-input-file -p 'auto-cast{level=O1}' | filecheck %s

// Each tensor of a list counts, and is cast.
%low = pd_op.data(name = "low", shape = [2], dtype = f16)
%wide = pd_op.data(name = "wide", shape = [2, 2])
%product = pd_op.matmul(%wide, %wide)
%list = pd_builtin.combine(%product, %wide)
%stacked = pd_op.stack(%list)
// CHECK:      [[ONCE:%.*]] = pd_op.cast(%wide, dtype = f16)
// CHECK-NEXT: %product = pd_op.matmul([[ONCE]], [[ONCE]])
// CHECK-NEXT: [[PRODUCT:%.*]] = pd_op.cast(%product, dtype = f32)
// CHECK-NEXT: [[LIST:%.*]] = pd_builtin.combine([[PRODUCT]], %wide)
// CHECK-NEXT: %stacked = pd_op.stack([[LIST]]) : tensor<2x2x2xf32>

// -----
// An optional operand counts.
%x = pd_op.data(name = "x", shape = [1, 2, 3], dtype = f16)
%gain = pd_op.data(name = "gain", shape = [2])
%with:3 = pd_op.instance_norm(%x, scale = %gain)
%without:3 = pd_op.instance_norm(%x)
// CHECK: %with{{.*}} = pd_op.instance_norm({{.*}}) : tensor<1x2x3xf32>
// CHECK: %without{{.*}} = pd_op.instance_norm(%x) : tensor<1x2x3xf16>

// -----
// Operands that stand for attributes neither count nor are cast.
%x = pd_op.data(name = "x", shape = [2], dtype = f16)
%factor = pd_op.full(shape = [1], value = 0.5)
%scaled = pd_op.scale(%x, %factor)
%clipped = pd_op.clip(%x, %factor, %factor)
%filled = pd_op.full_like(%x, %factor)
// CHECK:      %scaled = pd_op.scale(%x, %factor) : tensor<2xf16>
// CHECK-NEXT: %clipped = pd_op.clip(%x, %factor, %factor) : tensor<2xf16>
// CHECK-NEXT: %filled = pd_op.full_like(%x, %factor) : tensor<2xf16>

// -----
// Only float32, float16 and bfloat16 are cast.
%double = pd_op.data(name = "double", shape = [2, 2], dtype = f64)
%int = pd_op.data(name = "int", shape = [2, 2], dtype = i32)
%brain = pd_op.data(name = "brain", shape = [2, 2], dtype = bf16)
%a = pd_op.matmul(%double, %double)
%b = pd_op.matmul(%int, %int)
%c = pd_op.matmul(%brain, %brain)
// CHECK:      %a = pd_op.matmul(%double, %double) : tensor<2x2xf64>
// CHECK-NEXT: %b = pd_op.matmul(%int, %int) : tensor<2x2xi32>
// CHECK-NEXT: pd_op.cast(%brain, dtype = f16)
// CHECK-NEXT: %c = {{.*}} : tensor<2x2xf16>

// -----
// An op with no GPU kernel in the low type runs in float32.
%x = pd_op.data(name = "x", shape = [1, 2, 3, 3], dtype = f16)
%w = pd_op.data(name = "w", shape = [2, 1, 2, 2], dtype = f16)
%size = pd_op.full_int_array(value = [])
%has = pd_op.conv2d_transpose(%x, %w, %size, groups = 2)
%lacks = pd_op.depthwise_conv2d_transpose(%x, %w, %size, groups = 2)
// CHECK: %has = {{.*}} : tensor<1x2x4x4xf16>
// CHECK: %lacks = {{.*}} : tensor<1x2x4x4xf32>

// -----
// A user's cast is never auto-cast, takes what arrives, and serves later ops.
%x = pd_op.data(name = "x", shape = [2, 2])
%own = pd_op.cast(%x, dtype = f16)
%product = pd_op.matmul(%x, %x)
%double = pd_op.cast(%product, dtype = f64)
// CHECK:      %own = pd_op.cast(%x, dtype = f16)
// CHECK-NEXT: %product = pd_op.matmul(%own, %own) : tensor<2x2xf16>
// CHECK-NEXT: %double = pd_op.cast(%product, dtype = f64) : tensor<2x2xf64>

// -----
// An outer value is cast once, outside the loop, and carried values keep their types.
%go = pd_op.data(name = "go", shape = [], dtype = i1)
%w = pd_op.data(name = "w", shape = [2, 2])
%last = pd_op.while(%go, %w) body {
^bb0(%state: tensor<2x2xf32>):
  %next = pd_op.matmul(%state, %w)
  pd_op.yield(%go, %next)
}
// CHECK:      [[W:%.*]] = pd_op.cast(%w, dtype = f16)
// CHECK-NEXT: %last = pd_op.while(%go, %w) : tensor<2x2xf32>
// CHECK:        %next = pd_op.matmul({{%.*}}, [[W]]) : tensor<2x2xf16>
// CHECK-NEXT:   [[NEXT:%.*]] = pd_op.cast(%next, dtype = f32)
// CHECK-NEXT:   pd_op.yield(%go, [[NEXT]])
