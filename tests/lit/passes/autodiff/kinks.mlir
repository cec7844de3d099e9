// RUN: xpir-run %s | filecheck %s

// Where differences cannot say, at ties and corners, gradients are those of Paddle 3.3.
%x = pd_builtin.constant(values = [0.0, 1.0, 1.0, -1.0], shape = [4])
%g = pd_op.full(shape = [4], value = 4.0)
%zero = pd_op.full(shape = [], value = 0.0)
%one = pd_op.full(shape = [], value = 1.0)
%all = pd_op.full_int_array(value = [])

%max = pd_op.max_grad(%x, %one, %one, %all)
pd_op.fetch(%max, name = "max", col = 0)
// CHECK: max: float32[4] = [0, 0.5, 0.5, 0]
%left, %right = pd_op.maximum_grad(%x, %zero, %g)
pd_op.fetch(%left, name = "maximum", col = 1)
// CHECK: maximum: float32[4] = [2, 4, 4, 0]
%clip = pd_op.clip_grad(%x, %g, %zero, %one)
pd_op.fetch(%clip, name = "clip", col = 2)
// CHECK: clip: float32[4] = [4, 4, 4, 0]
%leaky = pd_op.leaky_relu_grad(%x, %g, negative_slope = 0.25)
pd_op.fetch(%leaky, name = "leaky_relu", col = 3)
// CHECK: leaky_relu: float32[4] = [4, 4, 4, 1]

%image = pd_builtin.constant(values = [0.0, 1.0, 1.0, -1.0], shape = [1, 1, 2, 2])
%window = pd_op.full_int_array(value = [2, 2])
%pooled = pd_op.pool2d(%image, %window, pooling_type = "max")
%first = pd_op.pool2d_grad(%image, %pooled, %pooled, %window, pooling_type = "max")
pd_op.fetch(%first, name = "pool", col = 4)
// CHECK: pool: float32[1, 1, 2, 2] = {{[[]+}}0, 1{{.*}}0, 0]

// A product has its true gradient where a factor is zero.
%prod = pd_op.prod_grad(%x, %zero, %one, %all)
pd_op.fetch(%prod, name = "prod", col = 5)
// CHECK: prod: float32[4] = [-1, {{-?}}0, {{-?}}0, 0]
%products = pd_op.cumprod(%x, dim = 0)
%cumprod = pd_op.cumprod_grad(%x, %products, %g, dim = 0)
pd_op.fetch(%cumprod, name = "cumprod", col = 6)
// CHECK: cumprod: float32[4] = [8, 0, 0, 0]

// Simulated quantisation hands the gradient straight through.
%straight = pd_op.fake_quantize_dequantize_abs_max_grad(%x)
pd_op.fetch(%straight, name = "straight", col = 7)
// CHECK: straight: float32[4] = [0, 1, 1, -1]
