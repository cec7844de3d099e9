// RUN: xpir-opt %s --split-input-file --verify-diagnostics

%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{it shards a dimension that 'x' lacks}}
pd_dist.shard_tensor(%a, placements = [S1])

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{the module needs the attribute pd_dist.mesh}}
pd_dist.shard_tensor(%a, placements = [R])

// -----
builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 2>} {
  %a = pd_op.data(name = "a", shape = [2])
  // expected-error @below {{it needs a placement for each mesh axis}}
  pd_dist.shard_tensor(%a, placements = [R, R])
}

// -----
// expected-error @below {{a mesh needs axes with distinct names and positive sizes}}
builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 0>} {}

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{it names a dimension that 'x' lacks}}
pd_dist.all_gather(%a, axis = "dp", dim = 1)

// -----
%a = pd_op.data(name = "a", shape = [2, 2])
// expected-error @below {{'dim' and 'to_dim' must differ}}
pd_dist.all_to_all(%a, axis = "dp", dim = 1, to_dim = 1)

// -----
%a = pd_op.data(name = "a", shape = [2])
// expected-error @below {{'dim' must count back from the end of both}}
pd_dist.same_size(%a, %a, dim = 0)
