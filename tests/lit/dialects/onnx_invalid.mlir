// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%x = pd_op.data(name = "x", shape = [2])
// expected-error @+1 {{state its types}}
onnx.node(%x, op_type = "Relu", opset = 17)
