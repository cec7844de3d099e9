// RUN: xpir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{is not an op that has a kernel}}
"pd_kernel.launch"() <{op_name = "pd_op.data", key = #pd_kernel.key<cpu, any, f32>,
    op_attributes = {}}> : () -> ()

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{its kernel key is}}
%y = pd_kernel.launch <cpu, any, f16> pd_op.relu(%a) : tensor<2xf32>

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{it must hold only kernels}}
%y = pd_kernel.fused {
  %z = pd_op.relu(%a)
  pd_op.yield(%z)
} : tensor<2xf32>

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{cannot be fused here}}
%y = pd_kernel.fused {
  %z = pd_kernel.launch <cpu, any, f32> pd_op.inverse(%a) : tensor<2x2xf32>
  pd_op.yield(%z)
} : tensor<2x2xf32>
