builtin.module attributes {xpir.format = 1 : i64} {
  %x = pd_op.data(name = "x", shape = [2, 2]) : tensor<2x2xf32> loc(unknown)
  %0 = pd_op.opaque(%x, op_name = "matrix_power", format = "legacy", details = {attributes = {n = {INT = 2}}, inputs = {X = ["x"]}, outputs = {Out = ["matrix_power_0.tmp_0"]}, reads = ["x"], writes = ["matrix_power_0.tmp_0"]}) : tensor<2x2xf32> loc("matrix_power_0.tmp_0 = matrix_power")
  %1 = pd_op.opaque(%0, op_name = "i0", format = "legacy", details = {inputs = {x = ["matrix_power_0.tmp_0"]}, outputs = {out = ["i0_0.tmp_0"]}, reads = ["matrix_power_0.tmp_0"], writes = ["i0_0.tmp_0"]}) : tensor<2x2xf32> loc("i0_0.tmp_0 = i0")
  %2 = pd_op.full(shape = [1], value = 1.0) : tensor<1xf32> loc("save_infer_model/scale_0.tmp_0 = scale")
  %3 = pd_op.scale(%1, %2) : tensor<2x2xf32> loc("save_infer_model/scale_0.tmp_0 = scale")
  %4 = pd_op.fetch(%3, name = "save_infer_model/scale_0.tmp_0", col = 0) : tensor<2x2xf32> loc("fetch = fetch")
} loc(unknown)
