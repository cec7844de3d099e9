// RUN: xpir-opt %s -p 'legalize{target=json}' | filecheck %s --check-prefixes=CHECK,NEW
// RUN: xpir-opt %s -p 'legalize{target=json paddle_version="3.0"}' | filecheck %s --check-prefixes=CHECK,OLD

%x = pd_op.data(name = "x", shape = [1, 2, 4, 4])
%wide = pd_op.data(name = "wide", shape = [3], dtype = f64)
%mask = pd_op.data(name = "mask", shape = [4], dtype = i1)
%two = pd_op.full(shape = [1], value = 2)

// Paddle holds a bias and an exponent as float32, which a float64 op cannot afford.
%near = pd_op.scale(%x, %two, bias = 0.1)
%exact = pd_op.scale(%wide, %two, bias = 0.1)
%root = pd_op.pow(%exact, y = 0.1)
// CHECK:      %near = pd_op.scale(%x, %two, bias = 0.1)
// CHECK-NEXT: %[[BIAS:.*]] = pd_op.full(shape = [], value = 0.1, dtype = f64)
// CHECK-NEXT: %[[TWICE:.*]] = pd_op.scale(%wide, %two)
// CHECK-NEXT: %exact = pd_op.add(%[[TWICE]], %[[BIAS]])
// CHECK:      %root = pd_op.elementwise_pow(%exact,

// An op that the release lacks is decomposed, and its parts are legalized in turn.
%zero = pd_op.full(shape = [], value = 0)
%filled = pd_op.masked_fill(%x, %mask, %zero)
// NEW: %filled = pd_op.masked_fill(
// OLD: pd_op.expand(%mask,
// OLD: %filled = pd_op.where(

// oneDNN samples at pixel centres, so before 3.3 it may have the ops that do. In 3.3 it has none.
%centred = pd_op.bilinear_interp(%x, out_h = 7, out_w = 7)
// OLD: %centred = pd_op.bilinear_interp(%x,
// NEW: pd_op.bilinear_interp({{.*}} : tensor<1x2x7x7xf64>
// NEW: %centred = pd_op.cast(
%doubled = pd_op.nearest_interp(%x, scale = [2.0, 2.0])
// OLD: %doubled = pd_op.nearest_interp(%x,
// NEW: pd_op.nearest_interp({{.*}} : tensor<1x1x8x8xi32>
// NEW: pd_op.gather(
%cornered = pd_op.bilinear_interp(%x, out_h = 7, out_w = 7, align_corners = true)
// CHECK: pd_op.bilinear_interp({{.*}} align_corners = true) : tensor<1x2x7x7xf64>
%uneven = pd_op.nearest_interp(%x, out_h = 7, out_w = 3)
// CHECK: pd_op.nearest_interp({{.*}} : tensor<1x1x7x3xi32>

// Before 3.3, oneDNN swaps the operands of a division whose dividend is the smaller.
%inverse = pd_op.divide(%two, %x)
// NEW: %inverse = pd_op.divide(%two, %x)
// OLD: %[[SPREAD:.*]] = pd_op.expand(%two,
// OLD: %inverse = pd_op.divide(%[[SPREAD]], %x)

// Each slot gets what Paddle takes there.
%sizes = pd_op.full_int_array(value = [5, 6])
%by_list = pd_op.bicubic_interp(%x, size_tensor = %sizes)
// CHECK: %[[PARTS:.*]] = pd_op.split_with_num(
// CHECK: %by_list = pd_op.bicubic_interp(%x, size_tensor = %[[PARTS]])
%by_size = pd_op.bicubic_interp(%x, out_size = %sizes)
// CHECK: %[[NARROW:.*]] = pd_op.cast(%sizes, dtype = i32)
// CHECK: %by_size = pd_op.bicubic_interp(%x, out_size = %[[NARROW]])
%levels:4 = pd_op.quantize_linear(%x, %two, quant_axis = -1)
// CHECK: pd_op.quantize_linear(%x, %{{.*}}, zero_point =
%true = pd_op.full(shape = [1], value = 1, dtype = i1)
pd_op.assert(%true)
// CHECK: pd_op.assert(%true, data =

// An input that is also an output is copied, since Paddle renames what it fetches.
pd_op.fetch(%x, name = "same", col = 0)
// CHECK:      %[[COPY:.*]] = pd_op.assign(%x)
// CHECK-NEXT: pd_op.fetch(%[[COPY]], name = "same"
pd_op.fetch(%root, name = "root", col = 1)
pd_op.fetch(%filled, name = "filled", col = 2)
pd_op.fetch(%centred, name = "centred", col = 3)
pd_op.fetch(%doubled, name = "doubled", col = 4)
pd_op.fetch(%cornered, name = "cornered", col = 5)
pd_op.fetch(%uneven, name = "uneven", col = 6)
pd_op.fetch(%by_list, name = "by_list", col = 7)
pd_op.fetch(%by_size, name = "by_size", col = 8)
pd_op.fetch(%levels#0, name = "levels", col = 9)
pd_op.fetch(%inverse, name = "inverse", col = 10)
