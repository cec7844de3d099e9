// A loop that swaps what it carries, a branch that yields an outer value, and an array that is
// read after a write to it.
%x = pd_op.data(name = "x", shape = [-1, 3])
%zero = pd_op.full(shape = [1], value = 0, dtype = i64)
%two = pd_op.full(shape = [1], value = 2, dtype = i64)
%three = pd_op.full(shape = [1], value = 3, dtype = i64)
%start = pd_op.less_than(%zero, %three)
%squared = pd_op.square(%x)
%empty = pd_op.create_array()
%list = pd_op.array_write_(%empty, %x, %zero)
%count, %p, %q, %longer = pd_op.while(%start, %zero, %x, %squared, %list) body {
^bb0(%i: tensor<1xi64>, %a: tensor<?x3xf32>, %b: tensor<?x3xf32>, %l: !pd_op.array<tensor<?x3xf32>>):
  %early = pd_op.less_than(%i, %two)
  %item = pd_op.if(%early) then {
    %bent = pd_op.tanh(%b)
    pd_op.yield(%bent)
  } otherwise {
    pd_op.yield(%squared)
  }
  %more = pd_op.array_write_(%l, %item, %i)
  %next = pd_op.increment(%i)
  %again = pd_op.less_than(%next, %three)
  pd_op.yield(%again, %next, %b, %a, %more)
}
%all, %sizes = pd_op.array_to_tensor(%longer)
%kept = pd_op.array_read(%list, %zero)
pd_op.fetch(%p, name = "p", col = 0)
pd_op.fetch(%q, name = "q", col = 1)
pd_op.fetch(%all, name = "all", col = 2)
pd_op.fetch(%kept, name = "kept", col = 3)
pd_op.fetch(%zero, name = "zero", col = 4)
