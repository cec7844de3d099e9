// RUN: xpir-opt %s -p 'append-backward,append-optimizer{kind=adamw lr=0.1}' | filecheck %s --check-prefixes CHECK,ADAMW
// RUN: xpir-opt %s -p 'append-backward,append-optimizer{kind=sgd weight_decay=0.5}' | filecheck %s --check-prefixes CHECK,SGD

%x = pd_op.data(name = "x", shape = [])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<f32>
%frozen = pd_builtin.parameter(parameter_name = "frozen", trainable = false) : tensor<f32>
%h = pd_op.multiply(%x, %w)
%loss = pd_op.multiply(%h, %frozen)
pd_op.fetch(%loss, name = "loss", col = 0)

// The state is stored like any weight, under Paddle's names.
// ADAMW-DAG: parameter(parameter_name = "w_moment1_0", trainable = false) : tensor<f32>
// ADAMW-DAG: parameter(parameter_name = "w_beta2_pow_acc_0", trainable = false) : tensor<1xf32>
// CHECK-DAG: %[[RATE:.*]] = pd_builtin.parameter(parameter_name = "learning_rate_0", trainable = false)
// CHECK:     %[[GRAD:w_grad]] = pd_op.multiply_grad(%x, %w,

// AdamW decays the weight itself; the others add the decay to the gradient.
// ADAMW:      %[[NEW:[0-9]+]], {{.*}} = pd_op.adamw_(%w, %[[GRAD]], %[[RATE]], {{.*}} with_decay = true)
// SGD:        %[[DECAY:.*]] = pd_op.scale(%w,
// SGD-NEXT:   %[[SUM:.*]] = pd_op.add(%[[GRAD]], %[[DECAY]])
// SGD-NEXT:   %[[NEW:[0-9]+]], {{.*}} = pd_op.sgd_(%w, %[[RATE]], %[[SUM]])
// CHECK-NEXT: set_parameter(%[[NEW]], parameter_name = "w")
// CHECK-NOT:  frozen
// CHECK-NOT:  shadow_output
