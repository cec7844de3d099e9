// RUN: xpir-opt %s --load %root/examples/fuse_silu.py -p 'fuse-silu, auto-cast{allow=silu}' \
// RUN:   --print-between-passes --print-debuginfo --time-passes 2> %t.times | filecheck %s
// RUN: filecheck %s --check-prefix TIMES < %t.times
// RUN: xpir-opt --load %root/examples/fuse_silu.py --help | filecheck %s --check-prefix HELP
// RUN: not xpir-opt %s --verify-diagnostics 2>&1 | filecheck %s --check-prefix NO-ERROR
// RUN: xdsl-opt %s -p 'xpir-auto-cast{allow=sigmoid}' | filecheck %s --check-prefix XDSL

%x = pd_op.data(name = "x", shape = [2])
%gate = pd_op.sigmoid(%x)
%y = pd_op.multiply(%gate, %x) loc("y = /head/elementwise_mul"("net.py":7:0))
pd_op.fetch(%y, name = "y", col = 0)

// New ops keep the place of the op that they replace.
// CHECK:     // IR after fuse-silu:
// CHECK-NOT: sigmoid
// CHECK:     %y = pd_op.silu(%x) : tensor<2xf32> loc("y = /head/elementwise_mul"("net.py":7:0))
// CHECK:     pd_op.cast(%x, dtype = f16) : tensor<2xf16> loc("y = /head/elementwise_mul"

// TIMES: fuse-silu: {{[0-9.]+}} s
// TIMES: auto-cast: {{[0-9.]+}} s

// HELP: auto-cast
// HELP:   level=O0|OD|O1|O2 (default O1)
// HELP: fuse-silu Turns x * sigmoid(x) into one op.
// HELP-NEXT: clean_up=<true or false> (default true)

// NO-ERROR: gives no error
// XDSL: %gate = pd_op.sigmoid({{.*}}) : tensor<2xf16>
