builtin.module attributes {xpir.format = 1 : i64, xpir.weights = {digest = "sha256:f850ed90b505d533143300dd2aad27e076d6b66d896a9513aeb77b5066e50d93:7c7428a25d33afee", names = ["w", "\E5\81\8F\E7\BD\AE"]}} {
  %x = pd_op.data(name = "x", shape = [2, 3]) : tensor<2x3xf32> loc(unknown)
  %w = pd_builtin.parameter(parameter_name = "w") : tensor<3x2xf32> loc(unknown)
  %b = pd_builtin.parameter(parameter_name = "偏置") : tensor<2xf32> loc(unknown)
  %p = pd_op.matmul(%x, %w) : tensor<2x2xf32> loc("product = /fc/matmul_v2"("net.py":12:0))
  %s = pd_op.add(%p, %b) : tensor<2x2xf32> loc(unknown)
  %y = pd_op.relu(%s) : tensor<2x2xf32> loc(unknown)
  %0 = pd_op.fetch(%y, name = "y", col = 0) : tensor<2x2xf32> loc(unknown)
} loc(unknown)
