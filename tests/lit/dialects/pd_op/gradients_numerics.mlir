// RUN: %roundtrip
// RUN: xpir-run %s

// The gradient ops of factorizations, special functions, graph ops and alignment losses. Each is given
// its forward op's results as their gradients. test_gradient_rules.py holds them to finite differences.

%0 = pd_builtin.constant(values = [4.0, 9.0, 2.0, 5.0], shape = [2, 2])
%1 = pd_op.cholesky(%0) : tensor<2x2xf32>
%cholesky_grad = pd_op.cholesky_grad(%1, %1) : tensor<2x2xf32>
check.expect_close(%cholesky_grad, values = [0.5, 0, 0, 0.5], shape = [2, 2], rtol = 0.001, atol = 0.001)
%2 = pd_builtin.constant(values = [1.0, 0.0, 2.0, -1.0], shape = [2, 2])
%3 = pd_builtin.constant(values = [4.0, 2.0, 2.0, 5.0], shape = [2, 2])
%4 = pd_op.cholesky_solve(%2, %3, upper = true) : tensor<2x2xf32>
%cholesky_solve_grad, %cholesky_solve_grad_1 = pd_op.cholesky_solve_grad(%2, %3, %4, %4, upper = true) : tensor<2x2xf32>, tensor<2x2xf32>
check.expect_close(%cholesky_solve_grad_1, values = [-0.00065312, -0.000725, 0, -0.00185], shape = [2, 2], rtol = 0.001, atol = 0.001)
check.expect_close(%cholesky_solve_grad, values = [0.0011562, 0.00225, 0.00175, -0.002], shape = [2, 2], rtol = 0.001, atol = 0.001)
%5 = pd_builtin.constant(values = [4.0, 9.0, 2.0, 5.0], shape = [2, 2])
%6, %7 = pd_op.eig(%5) : tensor<2xcomplex<f32>>, tensor<2x2xcomplex<f32>>
%eig_grad = pd_op.eig_grad(%6, %7, out_w_grad = %6, out_v_grad = %7) : tensor<2x2xcomplex<f32>>
%8 = pd_builtin.constant(values = [4.0, 9.0, 2.0, 5.0], shape = [2, 2])
%9, %10 = pd_op.eigh(%8, UPLO = "U") : tensor<2xf32>, tensor<2x2xf32>
%eigh_grad = pd_op.eigh_grad(%9, %10, %9, %10) : tensor<2x2xf32>
check.expect_close(%eigh_grad, values = [4.0, 9.0, 9.0, 5.0], shape = [2, 2], rtol = 0.001, atol = 0.001)
%11 = pd_builtin.constant(values = [4.0, 9.0, 2.0, 5.0], shape = [2, 2])
%12, %13 = pd_op.eigvalsh(%11) : tensor<2xf32>, tensor<2x2xf32>
%eigvalsh_grad = pd_op.eigvalsh_grad(%13, %12) : tensor<2x2xf32>
check.expect_close(%eigvalsh_grad, values = [4.0, 2.0, 2.0, 5.0], shape = [2, 2], rtol = 0.001, atol = 0.001)
%14 = pd_builtin.constant(values = [11.0, 9.0, 14.0, 2.0, 13.0, 0.0, 10.0, 1.0, 4.0, 7.0, 6.0, 12.0, 5.0, 3.0, 8.0], shape = [1, 1, 3, 5])
%15, %16 = pd_op.fractional_max_pool2d(%14, output_size = [2, 3], random_u = 0.4) : tensor<1x1x2x3xf32>, tensor<1x1x2x3xi32>
%fractional_max_pool2d_grad = pd_op.fractional_max_pool2d_grad(%14, %16, %15, output_size = [2, 3], random_u = 0.4) : tensor<1x1x3x5xf32>
%17 = pd_builtin.constant(values = [5.0, 7.0, 4.0, 3.0, 16.0, 12.0, 17.0, 2.0, 1.0, 10.0, 0.0, 14.0, 11.0, 13.0, 8.0, 15.0, 9.0, 6.0], shape = [1, 1, 2, 3, 3])
%18, %19 = pd_op.fractional_max_pool3d(%17, output_size = [1, 2, 2], random_u = 0.8) : tensor<1x1x1x2x2xf32>, tensor<1x1x1x2x2xi32>
%fractional_max_pool3d_grad = pd_op.fractional_max_pool3d_grad(%17, %19, %18, output_size = [1, 2, 2], random_u = 0.8) : tensor<1x1x2x3x3xf32>
%20 = pd_builtin.constant(values = [0.5, 4.0, 10.0], shape = [3])
%21 = pd_builtin.constant(values = [0.5, 3.0, 12.0], shape = [3])
%22 = pd_op.gammaincc(%20, %21) : tensor<3xf32>
%gammaincc_grad = pd_op.gammaincc_grad(%20, %21, %22) : tensor<3xf32>
check.expect_close(%gammaincc_grad, values = [-0.15356, -0.14501, -0.021176], shape = [3], rtol = 0.001, atol = 0.001)
%23 = pd_builtin.constant(values = [0.5, 3.0, 12.0], shape = [3])
%24 = pd_op.gammaln(%23) : tensor<3xf32>
%gammaln_grad = pd_op.gammaln_grad(%23, %24) : tensor<3xf32>
check.expect_close(%gammaln_grad, values = [-1.1238, 0.63963, 42.752], shape = [3], rtol = 0.001, atol = 0.001)
%25 = pd_builtin.constant(values = [-20.0, -1.5, 0.0, 0.25, 9.0], shape = [5])
%26 = pd_op.i0(%25) : tensor<5xf32>
%i0_grad = pd_op.i0_grad(%25, %26) : tensor<5xf32>
check.expect_close(%i0_grad, values = [-1849300000000000.0, -1.6165, 0, 0.12796, 1127400.0], shape = [5], rtol = 0.001, atol = 0.001)
%27 = pd_builtin.constant(values = [-20.0, -1.5, 0.0, 0.25, 9.0], shape = [5])
%28 = pd_op.i0e(%27) : tensor<5xf32>
%i0e_grad = pd_op.i0e_grad(%27, %28, %28) : tensor<5xf32>
check.expect_close(%i0e_grad, values = [0.00020417, 0.054525, 0, -0.5481, -0.0010438], shape = [5], rtol = 0.001, atol = 0.001)
%29 = pd_builtin.constant(values = [-20.0, -1.5, 0.0, 0.25, 9.0], shape = [5])
%30 = pd_op.i1(%29) : tensor<5xf32>
%i1_grad = pd_op.i1_grad(%29, %30, %30) : tensor<5xf32>
check.expect_close(%i1_grad, values = [-1759100000000000.0, -0.97409, 0, 0.064472, 1009300.0], shape = [5], rtol = 0.001, atol = 0.001)
%31 = pd_builtin.constant(values = [-20.0, -1.5, 0.0, 0.25, 9.0], shape = [5])
%32 = pd_op.i1e(%31) : tensor<5xf32>
%i1e_grad = pd_op.i1e_grad(%31, %32, %32) : tensor<5xf32>
check.expect_close(%i1e_grad, values = [0.00018387, -0.00051868, 0, 0.029478, -0.00081444], shape = [5], rtol = 0.001, atol = 0.001)
%33 = pd_builtin.constant(values = [11.0, 9.0, 14.0, 2.0, 13.0, 0.0, 10.0, 1.0, 4.0, 7.0, 6.0, 12.0, 5.0, 3.0, 8.0], shape = [1, 1, 3, 5])
%34 = pd_op.lp_pool2d(%33, strides = [2, 2], ceil_mode = true, kernel_size = [2, 2], norm_type = 2.0) : tensor<1x1x2x3xf32>
%lp_pool2d_grad = pd_op.lp_pool2d_grad(%33, %34, %34, strides = [2, 2], ceil_mode = true, kernel_size = [2, 2], norm_type = 2.0) : tensor<1x1x3x5xf32>
%35 = pd_builtin.constant(values = [1.0, 2.0, 2.0, 4.0], shape = [2, 2])
%36, %37, %38 = pd_op.lu(%35) : tensor<2x2xf32>, tensor<2xi32>
%lu_grad = pd_op.lu_grad(%35, %36, %37, %36) : tensor<2x2xf32>
%39 = pd_builtin.constant(values = [1.0, 3.0, -2.0, 4.0, 1.0, 0.0], shape = [2, 3])
%40 = pd_builtin.constant(values = [4.0, 2.0, 2.0, 5.0], shape = [2, 2])
%41 = pd_builtin.constant(values = [2, 2], shape = [2], dtype = i32)
%42 = pd_op.lu_solve(%39, %40, %41) : tensor<2x3xf32>
%lu_solve_grad, %lu_solve_grad_1 = pd_op.lu_solve_grad(%39, %40, %41, %42, %42) : tensor<2x3xf32>, tensor<2x2xf32>
check.expect_close(%lu_solve_grad_1, values = [-0.73813, 0.6075, 1.775, -0.675], shape = [2, 2], rtol = 0.001, atol = 0.001)
check.expect_close(%lu_solve_grad, values = [-0.45, 0.025, -0.1, 1.325, -0.0125, 0.25], shape = [2, 3], rtol = 0.001, atol = 0.001)
%43 = pd_builtin.constant(values = [-4.0, 5.0, -0.25, 3.25, -0.75, 0.8500000238418579], shape = [3, 2])
%44 = pd_builtin.constant(values = [3, 3], shape = [2], dtype = i32)
%45, %46, %47 = pd_op.lu_unpack(%43, %44) : tensor<3x3xf32>, tensor<3x2xf32>, tensor<2x2xf32>
%lu_unpack_grad = pd_op.lu_unpack_grad(%43, %44, %46, %47, %45, %46, %47) : tensor<3x2xf32>
check.expect_close(%lu_unpack_grad, values = [-4.0, 5.0, -0.25, 3.25, -0.75, 0.85], shape = [3, 2], rtol = 0.001, atol = 0.001)
%48 = pd_builtin.constant(values = [4.0, 2.0, 2.0, 5.0], shape = [2, 2])
%49 = pd_op.matrix_power(%48, n = 0) : tensor<2x2xf32>
%matrix_power_grad = pd_op.matrix_power_grad(%48, %49, %49, n = 0) : tensor<2x2xf32>
check.expect_close(%matrix_power_grad, values = [0, 0, 0, 0], shape = [2, 2], rtol = 0.001, atol = 0.001)
%50 = pd_builtin.constant(values = [5.0, 1.0, 7.0, 3.0, 2.0, 9.0, 4.0, 8.0], shape = [2, 4])
%51, %52 = pd_op.median(%50, axis = [1], keepdim = false) : tensor<2xf32>, tensor<2x2xi64>
%median_grad = pd_op.median_grad(%50, %51, %52, %51, axis = [1], keepdim = false) : tensor<2x4xf32>
check.expect_close(%median_grad, values = [2.0, 0, 0, 2.0, 0, 0, 3.0, 3.0], shape = [2, 4], rtol = 0.001, atol = 0.001)
%53 = pd_builtin.constant(values = [1.0, -2.0], shape = [2])
%54 = pd_builtin.constant(values = [1.0, 3.0, -2.0, 4.0, 1.0, 0.0], shape = [2, 3])
%55 = pd_builtin.constant(values = [1.0, 2.0, 3.0, -1.0, -4.0, 5.0], shape = [3, 2])
%56 = pd_builtin.constant(values = [4.0, 2.0, 2.0, 5.0], shape = [2, 2])
%57 = pd_builtin.combine(%53, %54, %55, %56) : !pd_builtin.vec<tensor<2xf32>, tensor<2x3xf32>, tensor<3x2xf32>, tensor<2x2xf32>>
%58 = pd_op.multi_dot(%57) : tensor<2xf32>
%59 = pd_op.multi_dot_grad(%57, %58) : !pd_builtin.vec<tensor<2xf32>, tensor<2x3xf32>, tensor<3x2xf32>, tensor<2x2xf32>>
%60 = pd_builtin.constant(values = [1.0, nan, 3.0, 6.0, nan, nan, nan, nan], shape = [2, 4])
%61, %62 = pd_op.nanmedian(%60, axis = [1], keepdim = false) : tensor<2xf32>, tensor<2x2xi64>
%nanmedian_grad = pd_op.nanmedian_grad(%60, %62, %61, out = %61, axis = [1], keepdim = false) : tensor<2x4xf32>
check.expect_close(%nanmedian_grad, values = [0, 0, 3.0, 0, 0, 0, 0, 0], shape = [2, 4], rtol = 0.001, atol = 0.001)
%63 = pd_builtin.constant(values = [0.5, 3.0, 12.0], shape = [3])
%64 = pd_op.polygamma(%63, n = 3) : tensor<3xf32>
%polygamma_grad = pd_op.polygamma_grad(%63, %64, n = 3) : tensor<3xf32>
check.expect_close(%polygamma_grad, values = [-75149.0, -0.016207, 0], shape = [3], rtol = 0.001, atol = 0.001)
%65 = pd_builtin.constant(values = [1.0, 2.0, 3.0, -1.0, -4.0, 5.0], shape = [3, 2])
%66, %67 = pd_op.qr(%65) : tensor<3x2xf32>, tensor<2x2xf32>
%qr_grad = pd_op.qr_grad(%65, %66, %67, %66, %67) : tensor<3x2xf32>
check.expect_close(%qr_grad, values = [1.0, 2.0, 3.0, -1.0, -4.0, 5.0], shape = [3, 2], rtol = 0.001, atol = 0.001)
%68 = pd_builtin.constant(values = [5.0, 1.0, 7.0, 3.0, 2.0, 9.0, 4.0, 8.0], shape = [2, 4])
%69 = pd_builtin.constant(values = [0.0, 0.0], shape = [2, 1])
%70 = pd_op.reduce_as(%68, %69) : tensor<2x1xf32>
%reduce_as_grad = pd_op.reduce_as_grad(%68, %69, %70) : tensor<2x4xf32>
check.expect_close(%reduce_as_grad, values = [16.0, 16.0, 16.0, 16.0, 23.0, 23.0, 23.0, 23.0], shape = [2, 4], rtol = 0.001, atol = 0.001)
%71 = pd_builtin.constant(values = [3.0, 4.0, 0.30000001192092896, -0.4000000059604645, -6.0, 8.0], shape = [3, 2])
%72 = pd_op.renorm(%71, p = 2.0, axis = 0, max_norm = 1.0) : tensor<3x2xf32>
%renorm_grad = pd_op.renorm_grad(%71, %72, p = 2.0, axis = 0, max_norm = 1.0) : tensor<3x2xf32>
check.expect_close(%renorm_grad, values = [0, 0, 0.3, -0.4, 0, 0], shape = [3, 2], rtol = 0.001, atol = 0.001)
%73 = pd_builtin.constant(values = [3.0, 4.0, 0.30000001192092896, -0.4000000059604645, -6.0, 8.0], shape = [3, 2])
%74, %75 = pd_op.rrelu(%73, lower = 0.1, upper = 0.3, is_test = true) : tensor<3x2xf32>, tensor<3x2xf32>
%rrelu_grad = pd_op.rrelu_grad(%73, %75, %74) : tensor<3x2xf32>
%76 = pd_builtin.constant(values = [1.0, -2.0, 3.0, -4.0, 5.0, 6.0], shape = [3, 2])
%77 = pd_builtin.constant(values = [0, 0, 2], shape = [3], dtype = i32)
%78, %79 = pd_op.segment_pool(%76, %77) : tensor<?x2xf32>, tensor<?x1xf32>
%segment_pool_grad = pd_op.segment_pool_grad(%76, %77, %78, %78, summed_ids = %79) : tensor<3x2xf32>
check.expect_close(%segment_pool_grad, values = [4.0, -6.0, 4.0, -6.0, 5.0, 6.0], shape = [3, 2], rtol = 0.001, atol = 0.001)
%80 = pd_builtin.constant(values = [1.0, -2.0, 3.0, -4.0, 5.0, 6.0], shape = [3, 2])
%81 = pd_builtin.constant(values = [0, 1, 2, 0], shape = [4], dtype = i64)
%82 = pd_builtin.constant(values = [1, 1, 0, 1], shape = [4], dtype = i64)
%83 = pd_op.full_int_array(value = [0])
%84, %85 = pd_op.send_u_recv(%80, %81, %82, %83, reduce_op = "MIN") : tensor<3x2xf32>, tensor<3xi32>
%send_u_recv_grad = pd_op.send_u_recv_grad(%80, %81, %82, %84, out = %84, dst_count = %85, reduce_op = "MIN") : tensor<3x2xf32>
check.expect_close(%send_u_recv_grad, values = [2.0, 0, 0, -4.0, 5.0, 6.0], shape = [3, 2], rtol = 0.001, atol = 0.001)
%86 = pd_builtin.constant(values = [1.0, -2.0, 3.0, -4.0, 5.0, 6.0], shape = [3, 2])
%87 = pd_builtin.constant(values = [1.0, 2.0, -1.0, 0.5], shape = [4, 1])
%88 = pd_builtin.constant(values = [0, 1, 2, 0], shape = [4], dtype = i64)
%89 = pd_builtin.constant(values = [1, 1, 0, 1], shape = [4], dtype = i64)
%90 = pd_op.full_int_array(value = [0])
%91, %92 = pd_op.send_ue_recv(%86, %87, %88, %89, %90, message_op = "MUL") : tensor<3x2xf32>, tensor<3xi32>
%send_ue_recv_grad, %send_ue_recv_grad_1 = pd_op.send_ue_recv_grad(%86, %87, %88, %89, %91, out = %91, dst_count = %92, message_op = "MUL") : tensor<3x2xf32>, tensor<4x1xf32>
check.expect_close(%send_ue_recv_grad_1, values = [29.5, 66.5, -61.0, 29.5], shape = [4, 1], rtol = 0.001, atol = 0.001)
check.expect_close(%send_ue_recv_grad, values = [11.25, -16.5, 15.0, -22.0, 5.0, 6.0], shape = [3, 2], rtol = 0.001, atol = 0.001)
%93 = pd_builtin.constant(values = [1.0, -2.0, 3.0, -4.0, 5.0, 6.0], shape = [3, 2])
%94 = pd_builtin.constant(values = [1.0, -2.0, 3.0, -4.0, 5.0, 6.0], shape = [3, 2])
%95 = pd_builtin.constant(values = [0, 1, 2, 0], shape = [4], dtype = i64)
%96 = pd_builtin.constant(values = [1, 1, 0, 1], shape = [4], dtype = i64)
%97 = pd_op.send_uv(%93, %94, %95, %96) : tensor<4x2xf32>
%send_uv_grad, %send_uv_grad_1 = pd_op.send_uv_grad(%93, %94, %95, %96, %97) : tensor<3x2xf32>, tensor<3x2xf32>
check.expect_close(%send_uv_grad_1, values = [6.0, 4.0, 14.0, -20.0, 0, 0], shape = [3, 2], rtol = 0.001, atol = 0.001)
check.expect_close(%send_uv_grad, values = [8.0, -12.0, 6.0, -8.0, 6.0, 4.0], shape = [3, 2], rtol = 0.001, atol = 0.001)
%98 = pd_builtin.constant(values = [1.0, 2.0, 3.0, 4.0, 2.0, 1.0, 0.0, -3.0], shape = [2, 2, 2])
%99 = pd_op.slogdet(%98) : tensor<2x2xf32>
%slogdet_grad = pd_op.slogdet_grad(%98, %99, %99) : tensor<2x2x2xf32>
check.expect_close(%slogdet_grad, values = [-1.3863, 1.0397, 0.69315, -0.34657, 0.89588, 0, 0.29863, -0.59725], shape = [2, 2, 2], rtol = 0.001, atol = 0.001)
%100 = pd_builtin.constant(values = [1.0, 2.0, 3.0, 4.0, 2.0, 1.0, 0.0, -3.0], shape = [2, 2, 2])
%101, %102 = pd_op.slogdet_v2(%100) : tensor<2xf32>, tensor<2xf32>
%slogdet_v2_grad = pd_op.slogdet_v2_grad(%100, %101, %102, %101, %102) : tensor<2x2x2xf32>
check.expect_close(%slogdet_v2_grad, values = [-1.3863, 1.0397, 0.69315, -0.34657, 0.89588, 0, 0.29863, -0.59725], shape = [2, 2, 2], rtol = 0.001, atol = 0.001)
%103 = pd_builtin.constant(values = [1.0, 2.0, 3.0, 4.0, 2.0, 1.0, 0.0, -3.0], shape = [2, 2, 2])
%104 = pd_builtin.constant(values = [1.0, -2.0], shape = [2])
%105 = pd_op.solve(%103, %104) : tensor<2x2xf32>
%solve_grad, %solve_grad_1 = pd_op.solve_grad(%103, %104, %105, %105) : tensor<2x2x2xf32>, tensor<2xf32>
check.expect_close(%solve_grad_1, values = [11.833, -5.4444], shape = [2], rtol = 0.001, atol = 0.001)
check.expect_close(%solve_grad, values = [47.0, -29.375, -21.0, 13.125, -0.013889, -0.055556, 0.032407, 0.12963], shape = [2, 2, 2], rtol = 0.001, atol = 0.001)
%106 = pd_builtin.constant(values = [3.0, 4.0, 0.30000001192092896, -0.4000000059604645, -6.0, 8.0], shape = [3, 2])
%107 = pd_builtin.constant(values = [1.0, 0.0, 1.0], shape = [3])
%108 = pd_builtin.constant(values = [1.0, 1.0], shape = [2])
%109 = pd_op.spectral_norm(%106, %107, %108, power_iters = 2) : tensor<3x2xf32>
%spectral_norm_grad = pd_op.spectral_norm_grad(%106, %107, %108, %109, power_iters = 2) : tensor<3x2xf32>
check.expect_close(%spectral_norm_grad, values = [0.041219, 0.016651, 0.00016016, 0.0013063, -0.0032032, -0.026126], shape = [3, 2], rtol = 0.001, atol = 0.001)
%110 = pd_builtin.constant(values = [1.0, 2.0, 3.0, -1.0, -4.0, 5.0], shape = [3, 2])
%111, %112, %113 = pd_op.svd(%110) : tensor<3x2xf32>, tensor<2xf32>, tensor<2x2xf32>
%svd_grad = pd_op.svd_grad(%110, %111, %113, %112, u_grad = %111, vh_grad = %113, s_grad = %112) : tensor<3x2xf32>
check.expect_close(%svd_grad, values = [1.0, 2.0, 3.0, -1.0, -4.0, 5.0], shape = [3, 2], rtol = 0.001, atol = 0.001)
%114 = pd_builtin.constant(values = [1.0, 2.0, 3.0, 4.0, 2.0, 1.0, 0.0, -3.0], shape = [2, 2, 2])
%115 = pd_op.svdvals(%114) : tensor<2x2xf32>
%svdvals_grad = pd_op.svdvals_grad(%114, %115) : tensor<2x2x2xf32>
check.expect_close(%svdvals_grad, values = [1.0, 2.0, 3.0, 4.0, 2.0, 1.0, 0, -3.0], shape = [2, 2, 2], rtol = 0.001, atol = 0.001)
%116 = pd_builtin.constant(values = [4.0, 2.0, 2.0, 5.0], shape = [2, 2])
%117 = pd_builtin.constant(values = [1.0, 3.0, -2.0, 4.0, 1.0, 0.0], shape = [2, 3])
%118 = pd_op.triangular_solve(%116, %117, upper = false, transpose = true, unitriangular = true) : tensor<2x3xf32>
%triangular_solve_grad, %triangular_solve_grad_1 = pd_op.triangular_solve_grad(%116, %117, %118, %118, upper = false, transpose = true, unitriangular = true) : tensor<2x2xf32>, tensor<2x3xf32>
check.expect_close(%triangular_solve_grad_1, values = [-7.0, 1.0, -2.0, 18.0, -1.0, 4.0], shape = [2, 3], rtol = 0.001, atol = 0.001)
check.expect_close(%triangular_solve_grad, values = [0, 0, 27.0, 0], shape = [2, 2], rtol = 0.001, atol = 0.001)
%119 = pd_builtin.constant(values = [2.0], shape = [1, 1, 1, 1, 1])
%120 = pd_builtin.constant(values = [6], shape = [1, 1, 1, 1, 1], dtype = i32)
%121 = pd_op.unpool3d(%119, %120, ksize = [2, 2, 2], output_size = [2, 2, 2]) : tensor<1x1x2x2x2xf32>
%unpool3d_grad = pd_op.unpool3d_grad(%119, %120, %121, %121, ksize = [2, 2, 2], output_size = [2, 2, 2]) : tensor<1x1x1x1x1xf32>
check.expect_close(%unpool3d_grad, values = [2.0], shape = [1, 1, 1, 1, 1], rtol = 0.001, atol = 0.001)
%122 = pd_builtin.constant(values = [5.0, 7.0], shape = [1, 1, 1, 2])
%123 = pd_builtin.constant(values = [4, 3], shape = [1, 1, 1, 2], dtype = i32)
%124 = pd_op.full_int_array(value = [2, 5])
%125 = pd_op.unpool(%122, %123, %124, ksize = [2, 2], strides = [2, 2]) : tensor<1x1x2x5xf32>
%unpool_grad = pd_op.unpool_grad(%122, %123, %125, %125, %124, ksize = [2, 2], strides = [2, 2]) : tensor<1x1x1x2xf32>
check.expect_close(%unpool_grad, values = [5.0, 7.0], shape = [1, 1, 1, 2], rtol = 0.001, atol = 0.001)
%126 = pd_builtin.constant(values = [0.5, 0.75, 1.5, -1.0, 1.75, -2.25, -2.0, 2.0, 1.75, -1.0, -1.75, -1.0, -2.25, 1.75, 0.5, 0.25, -1.25, -0.25], shape = [3, 2, 3])
%127 = pd_builtin.constant(values = [1, 1, 2, 0], shape = [2, 2], dtype = i32)
%128 = pd_builtin.constant(values = [3, 2], shape = [2], dtype = i64)
%129 = pd_builtin.constant(values = [2, 1], shape = [2], dtype = i64)
%130, %131 = pd_op.warpctc(%126, %127, %128, %129) : tensor<2x1xf32>, tensor<3x2x3xf32>
%warpctc_grad = pd_op.warpctc_grad(%126, %128, %131, %130) : tensor<3x2x3xf32>
%132 = pd_builtin.constant(values = [-1.5, -1.0, -0.25, -2.25, -1.25, -0.75, 0.0, -0.75, -1.25, -2.0, -0.25, -0.5, 0.0, -1.75, -1.75, -1.5, -0.25, -0.5, -1.25, -1.0, -0.25, -1.0, -1.0, -0.75, -0.5, -1.5, -0.75, -1.25, -1.5, -0.5, -2.25, -0.75, -1.25, -1.25, -1.75, -0.5], shape = [2, 2, 3, 3])
%133 = pd_builtin.constant(values = [1, 1, 2, 0], shape = [2, 2], dtype = i32)
%134 = pd_builtin.constant(values = [2, 1], shape = [2], dtype = i32)
%135 = pd_builtin.constant(values = [2, 1], shape = [2], dtype = i32)
%136, %137 = pd_op.warprnnt(%132, %133, %134, %135, fastemit_lambda = 0.5) : tensor<2xf32>, tensor<2x2x3x3xf32>
%warprnnt_grad = pd_op.warprnnt_grad(%132, %134, %137, %136, fastemit_lambda = 0.5) : tensor<2x2x3x3xf32>
%138 = pd_builtin.constant(values = [0.5, 1.75, -1.5, 1.25, -1.5, -2.25, 1.0, -1.5, 1.0, -1.0, 0.25, 1.75, 1.75, -0.25, -1.5, -1.25, 1.5, 0.25, -1.5, 1.5, 2.0, 2.0, 0.5, 2.0, 0.25, 0.0, 2.0, 0.25], shape = [1, 7, 2, 2])
%139 = pd_builtin.constant(values = [0.30000001192092896, 0.6000000238418579, 0.30000001192092896, 0.4000000059604645, 0.699999988079071, 0.20000000298023224, 0.8999999761581421, 0.5, 0.0, 0.0, 0.0, 0.0], shape = [1, 3, 4])
%140 = pd_builtin.constant(values = [1, 0, 0], shape = [1, 3], dtype = i32)
%141, %142, %143 = pd_op.yolo_loss(%138, %139, %140, anchors = [20, 25, 50, 30], anchor_mask = [0], class_num = 2, ignore_thresh = 0.05) : tensor<1xf32>, tensor<1x1x2x2xf32>, tensor<1x3xi32>
%yolo_loss_grad, %yolo_loss_grad_1, %yolo_loss_grad_2, %144 = pd_op.yolo_loss_grad(%138, %139, %140, %142, %143, %141, anchors = [20, 25, 50, 30], anchor_mask = [0], class_num = 2, ignore_thresh = 0.05) : tensor<1x7x2x2xf32>, tensor<1x3x4xf32>
check.expect_close(%yolo_loss_grad_1, values = [58.74, -39.16, -82.052, 36.361, 0, 0, 0, 0, 0, 0, 0, 0], shape = [1, 3, 4], rtol = 0.001, atol = 0.001)
