// RUN: xpir-opt %s -p 'append-backward,append-optimizer{kind=adam},amp{incr_every_n_steps=7 decr_ratio=0.25}' \
// RUN:   | filecheck %s --check-prefixes CHECK,ADAM
// RUN: xpir-opt %s -p 'append-backward,append-optimizer{kind=momentum},amp{dynamic=false}' \
// RUN:   | filecheck %s --check-prefixes CHECK,FIXED

%x = pd_op.data(name = "x", shape = [2, 2])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2x2xf32>
%h = pd_op.matmul(%x, %w)
%all = pd_op.full_int_array(value = [])
%loss = pd_op.mean(%h, %all)
pd_op.fetch(%loss, name = "loss", col = 0)

// The fetched loss is unscaled; its gradient is what is scaled.
// CHECK:      %[[SCALE:.*]] = pd_builtin.parameter(parameter_name = "loss_scaling_0"
// CHECK:      %loss = pd_op.mean(
// CHECK-NOT:  pd_op.scale(%loss,
// CHECK:      %[[SEED:.*]] = pd_op.scale({{.*}}, %[[SCALE]])
// CHECK-NEXT: pd_op.mean_grad({{.*}}, %[[SEED]],
// CHECK:      %[[GRADS:.*]], %[[FOUND:.*]] = pd_op.check_finite_and_unscale_({{.*}}, %[[SCALE]]) : !pd_builtin.vec<tensor<2x2xf32>>

// Adam can skip a step by itself.
// ADAM:       pd_op.update_loss_scaling_(%[[GRADS]], %[[FOUND]], %[[SCALE]], {{.*}} incr_every_n_steps = 7, decr_every_n_nan_or_inf = 1, incr_ratio = 2.0, decr_ratio = 0.25)
// ADAM:       pd_op.adam_({{.*}} skip_update = %[[FOUND]])
// ADAM-NOT:   pd_op.if
// ADAM:       set_parameter({{.*}}, parameter_name = "loss_scaling_0")

// The others' results are set aside.
// FIXED-NOT:  update_loss_scaling
// FIXED:      pd_op.momentum_(%w,
// FIXED:      %[[KEPT:[0-9]+]], {{.*}} = pd_op.if(%[[FOUND]])
// FIXED-NEXT:   pd_op.yield(%w, %w_velocity
// FIXED:      pd_op.fetch(%loss,
// FIXED-NEXT: set_parameter(%[[KEPT]], parameter_name = "w")
