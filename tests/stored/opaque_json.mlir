builtin.module attributes {xpir.format = 1 : i64} {
  %x = pd_op.data(name = "x", shape = [2, 2]) {stop_gradient} : tensor<2x2xf32> loc(unknown)
  %0 = pd_op.opaque(%x, op_name = "pd_op.matrix_power", format = "json", details = {attributes = {n = {"0.a_i32" = 2}}, flags = {stop_gradient = [{"0.a_bool" = true}]}}) : tensor<2x2xf32> loc(unknown)
  %1 = pd_op.opaque(%0, op_name = "pd_op.i0", format = "json", details = {flags = {stop_gradient = [{"0.a_bool" = true}]}}) : tensor<2x2xf32> loc(unknown)
  %2 = pd_op.fetch(%1, name = "fetch_name_0", col = 0) : tensor<2x2xf32> loc(unknown)
} loc(unknown)
