// RUN: xpir-opt %s -p 'shard{plan="%S/inputs/large.json" report=-}' 2>&1 >%t | filecheck %s

%x = pd_op.data(name = "x", shape = [1048576, 8192], dtype = f16)
%up = pd_builtin.parameter(parameter_name = "up") : tensor<8192x32768xf16>
%down = pd_builtin.parameter(parameter_name = "down") : tensor<32768x8192xf16>
%hidden = pd_op.matmul(%x, %up)
%y = pd_op.matmul(%hidden, %down)
pd_op.fetch(%y, name = "y", col = 0)

// A rank has 2048 x 8192 halves of y, and a ring sends 2 * 7/8 of them.
// CHECK:      mesh dp = 512, mp = 8: 4,096 ranks
// CHECK-NEXT: all_reduce over mp 1 calls, 58,720,256 bytes
// CHECK:      weights on a rank 134,217,728 bytes of 1,073,741,824
// CHECK-NEXT: other memory on a rank 67,108,864 bytes at the peak
