// RUN: %roundtrip
// RUN: xpir-opt %s -p 'auto-cast{level=O2 promote=false allow=matmul block=exp}' | filecheck %s
// RUN: xpir-opt %s -p 'amp-region{scope="layer_*" enable=true},amp-region{scope=/net enable=false},auto-cast' \
// RUN:   | filecheck %s --check-prefix SCOPES
// RUN: xpir-opt %s -p 'auto-cast{block_values=named}' | filecheck %s --check-prefix VALUES

%x = pd_op.data(name = "x", shape = [2, 2])

// `enable = false` outranks the level and the lists, and the op's weight stays float32.
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2x2xf32>
%off = pd_op.matmul(%x, %w) {amp = {enable = false}}
// CHECK: %off = pd_op.matmul(%x, %w) {amp = {enable = false}} : tensor<2x2xf32>
%listed = pd_op.exp(%x) {amp = [{enable = false}, {allow = ["exp"]}]}
// CHECK: %listed = {{.*}} : tensor<2x2xf32>

// A region's lists outrank the pass's, and the innermost region wins.
%own = pd_op.exp(%x) {amp = {allow = ["exp"]}}
// CHECK: %own = {{.*}} : tensor<2x2xf16>
%inner = pd_op.matmul(%x, %x) {amp = [{allow = ["matmul"]}, {block = ["matmul_v2"]}]}
// CHECK: %inner = {{.*}} : tensor<2x2xf32>

// An op's mark covers the ops inside it.
%cond = pd_op.data(name = "cond", shape = [], dtype = i1)
%chosen = pd_op.if(%cond) {amp = {enable = false}} : tensor<2x2xf32> then {
  %covered = pd_op.matmul(%x, %x)
  pd_op.yield(%covered)
} otherwise {
  %on_again = pd_op.matmul(%x, %x) {amp = {enable = true}}
  pd_op.yield(%on_again)
}
// CHECK: %covered = {{.*}} : tensor<2x2xf32>
// CHECK: %on_again = {{.*}} : tensor<2x2xf16>

// The deeper name scope wins, in whichever order they are given.
%stem = pd_op.matmul(%x, %x) loc("/net/")
%layer = pd_op.matmul(%x, %x) loc("/net/layer_0/dense/")
%outside = pd_op.matmul(%x, %x) loc("/other/net/")
// SCOPES: %stem = {{.*}} {amp = {enable = false, scope = "/net/"}} : tensor<2x2xf32>
// SCOPES: %layer = {{.*}} : tensor<2x2xf16>
// SCOPES: %outside = {{.*}} : tensor<2x2xf16>

// Whatever makes or uses a blocked value stays float32.
%before = pd_op.matmul(%x, %x)
%named = pd_op.matmul(%before, %x)
%user = pd_op.matmul(%named, %x)
%after = pd_op.matmul(%user, %x)
// VALUES: %before = {{.*}} : tensor<2x2xf16>
// VALUES: %named = {{.*}} {amp = {enable = false}} : tensor<2x2xf32>
// VALUES: %user = {{.*}} {amp = {enable = false}} : tensor<2x2xf32>
// VALUES: %after = {{.*}} : tensor<2x2xf16>
