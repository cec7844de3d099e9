// RUN: xpir-opt %s -p cse | filecheck %s --check-prefix CSE
// RUN: xpir-opt %s -p dce | filecheck %s --check-prefix DCE

%x = pd_op.data(name = "x", shape = [2])
%flag = pd_op.data(name = "flag", shape = [], dtype = i1)
%spare = pd_op.data(name = "spare", shape = [2])
%unused = pd_builtin.parameter(parameter_name = "unused") : tensor<2xf32>
%state = pd_builtin.parameter(parameter_name = "state") : tensor<2xf32>
%zero = pd_op.full(shape = [2], value = 0.0)
%negative_zero = pd_op.full(shape = [2], value = -0.0)
%a = pd_op.relu(%x)
%b = pd_op.relu(%x)
%r = pd_op.if(%flag) then {
  %c = pd_op.relu(%x)
  %d = pd_op.exp(%c)
  pd_op.yield(%d)
} otherwise {
  %e = pd_op.exp(%b)
  pd_op.yield(%e)
}
%f = pd_op.exp(%a)
pd_builtin.set_parameter(%f, parameter_name = "state")
pd_builtin.shadow_output(%b, output_name = "kept")

// A region may reuse an outer value, but nothing outside may reuse the region's.
// CSE:      %zero = pd_op.full
// CSE-NEXT: %negative_zero = pd_op.full
// CSE-NEXT: %a = pd_op.relu(%x)
// CSE-NEXT: pd_op.if
// CSE-NEXT:   %d = pd_op.exp(%a)
// CSE:        %e = pd_op.exp(%a)
// CSE:      %f = pd_op.exp(%a)

// DCE:      %spare = pd_op.data
// DCE-NEXT: %state = pd_builtin.parameter
// DCE-NEXT: %a = pd_op.relu
// DCE-NEXT: %b = pd_op.relu
// DCE-NEXT: %f = pd_op.exp
// DCE-NEXT: pd_builtin.set_parameter
// DCE-NEXT: pd_builtin.shadow_output
