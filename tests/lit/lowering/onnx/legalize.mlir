// RUN: xpir-opt %s -p 'legalize{target=onnx}' | filecheck %s --check-prefixes CHECK,OPSET17
// RUN: xpir-opt %s -p 'legalize{target=onnx opset=20}' | filecheck %s --check-prefixes CHECK,OPSET20
// RUN: xpir-opt %s -p 'legalize{target=onnx}' | xpir-opt | filecheck %s --check-prefixes CHECK,OPSET17

%x = pd_op.data(name = "x", shape = [-1, 8, 8, 3], dtype = bf16)

// ONNX has one layout, and the transposes between two ops cancel. ONNX Runtime pools no bfloat16.
// CHECK:      onnx.node(%x, op_type = "Transpose", {{.*}}perm = [0, 3, 1, 2]
// CHECK-NEXT: "Cast"{{.*}} : tensor<?x3x8x8xf32>
// CHECK-NEXT: "MaxPool"{{.*}}pads = [0, 0, 1, 1]{{.*}} : tensor<?x3x4x4xf32>
// CHECK-NEXT: "Cast"{{.*}} : tensor<?x3x4x4xbf16>
// CHECK-NOT:  "Transpose"
// CHECK:      "AveragePool"
%size = pd_op.full_int_array(value = [3, 3])
%0 = pd_op.pool2d(%x, %size, strides = [2, 2], ceil_mode = true, data_format = "NHWC", pooling_type = "max")
%1 = pd_op.pool2d(%0, %size, data_format = "NHWC", pooling_type = "avg")
%2 = pd_op.cast(%1, dtype = f32)

// An op that the opset lacks arrives through its decomposition.
// OPSET17: "Erf"
// OPSET20: "Gelu", opset = 20, attributes = {approximate = "none"}
%3 = pd_op.gelu(%2)
pd_op.fetch(%3, name = "y", col = 0)
