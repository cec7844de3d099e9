// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

// A program without `fetch` returns its shadow outputs. This one also makes a parameter.
%x = pd_builtin.constant(values = [1, 2], shape = [2])
%y = pd_op.run_program(%x) body {
^bb0(%a: tensor<2xf32>):
  %sum = pd_op.add(%a, %a)
  pd_op.yield(%sum)
}
pd_builtin.set_parameter(%y, parameter_name = "w")
pd_builtin.shadow_output(%y, output_name = "y")
// CHECK: y: float32[2] = [2, 4]
