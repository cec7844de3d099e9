// RUN: xpir-run %s -p 'append-backward{wrt=x,unused},append-backward{wrt=x loss=x@GRAD}' | filecheck %s

// `wrt` appends a fetch for each name, and overrides the `stop_gradient` of what it names.
// Whatever is fed, x + 2 - x.detach() is 2: so these are the values of x^3, 3x^2 and 6x there.
%x = pd_op.data(name = "x", shape = [1], dtype = f64) {stop_gradient}
%unused = pd_op.data(name = "unused", shape = [2])
%two = pd_op.full(shape = [1], value = 2.0, dtype = f64)
%fixed = pd_op.share_data(%x)
%zero = pd_op.subtract(%x, %fixed)
%at = pd_op.add(%zero, %two)
%y = pd_op.pow(%at, y = 3.0)
pd_op.fetch(%y, name = "y", col = 0)
// CHECK:      y: float64[1] = [8]
// CHECK-NEXT: x@GRAD: float64[1] = [12]
// CHECK-NEXT: unused@GRAD: float32[2] = [0, 0]
// CHECK-NEXT: x@GRAD@GRAD: float64[1] = [12]
