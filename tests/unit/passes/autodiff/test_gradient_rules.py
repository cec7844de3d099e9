"""Holds every gradient rule against finite differences in float64."""

import numpy as np
import pytest
from gradient_cases import CASES, check, scramble

import xpir
from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import OPS
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS
from xpir.passes.autodiff.engine import RULES
from xpir.passes.decompose.registry import decomposition_of


def twice_differentiable(case):
    if case.name in ("cumprod", "logcumsumexp") or case.attributes.get("reduce") == "mul":
        return False
    gradient = GRADIENT_OPS.get(OPS[f"pd_op.{case.name}"])
    return not gradient or gradient in (*RULES, *GRADIENT_OPS) or decomposition_of(gradient)


def with_second_loss(derived, count):
    emit = Emitter.at_end(derived.module.body.block)
    fetched = [value for _, value in outputs(derived.module)]
    emit(pd_op.FetchOp, scramble(emit, fetched[-count:]), output_name="again", col=len(fetched))
    return derived


@pytest.mark.parametrize("seed", range(len(CASES)), ids=[case.name for case in CASES])
def test_rule_matches_finite_differences(seed):
    rng, case = np.random.default_rng(seed), CASES[seed]
    program, feeds, varied = case.build(rng, dynamic=bool(seed % 2))
    derived = check(program, feeds, varied, rng)
    if twice_differentiable(case):
        check(with_second_loss(derived, len(varied)), feeds, varied, rng, loss="again")


BRANCH = """
%x = pd_op.data(name = "x", shape = [-1], dtype = f64)
%w = pd_op.data(name = "w", shape = [3], dtype = f64)
%c = pd_op.data(name = "c", shape = [1], dtype = i1)
%y = pd_op.if(%c) : tensor<?xf64> then {
  %s = pd_op.sin(%x)
  %p = pd_op.multiply(%s, %w)
  pd_op.yield(%p)
} otherwise {
  pd_op.yield(%x)
}
%loss = pd_op.tanh(%y)
pd_op.fetch(%loss, name = "loss", col = 0)
"""

LOOP = """
%x = pd_op.data(name = "x", shape = [-1], dtype = f64)
%w = pd_op.data(name = "w", shape = [3], dtype = f64)
%n = pd_op.data(name = "n", shape = [1], dtype = i64)
%zero = pd_op.full(shape = [1], value = 0, dtype = i64)
%go = pd_op.less_than(%zero, %n)
%end, %y, %z = pd_op.while(%go, %zero, %x, %w) body {
^bb0(%i: tensor<1xi64>, %a: tensor<?xf64>, %b: tensor<3xf64>):
  %next = pd_op.increment(%i)
  %more = pd_op.less_than(%next, %n)
  %s = pd_op.sin(%b)
  %p = pd_op.multiply(%a, %w)
  pd_op.yield(%more, %next, %s, %p)
}
%loss = pd_op.multiply(%y, %z)
pd_op.fetch(%loss, name = "loss", col = 0)
"""


@pytest.mark.parametrize("taken", [True, False])
def test_branch(taken):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.normal(size=3), "w": rng.normal(size=3), "c": np.array([taken])}
    derived = check(xpir.parse(BRANCH), feeds, ["x", "w"], rng)
    check(with_second_loss(derived, 2), feeds, ["x", "w"], rng, loss="again")


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_loop(trips):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.normal(size=3), "w": rng.normal(size=3), "n": np.array([trips])}
    check(xpir.parse(LOOP), feeds, ["x", "w"], rng)


ARRAY = """
%x = pd_op.data(name = "x", shape = [-1, 3], dtype = f64)
%w = pd_op.data(name = "w", shape = [1, 3], dtype = f64)
%zero = pd_op.full(shape = [1], value = 0, dtype = i64)
%one = pd_op.full(shape = [1], value = 1, dtype = i64)
%two = pd_op.full(shape = [1], value = 2, dtype = i64)
%three = pd_op.full(shape = [1], value = 3, dtype = i64)
%minus_two = pd_op.full_int_array(value = [-2])
%go = pd_op.less_than(%zero, %three)
%xw = pd_op.multiply(%x, %w)
%empty = pd_op.create_array(dtype = f64)
%a1 = pd_op.array_write_(%empty, %x, %zero)
%a2 = pd_op.array_write_(%a1, %w, %one)
%a = pd_op.array_write_(%a2, %xw, %two)
"""
JOINED = "%y, %sizes = pd_op.array_to_tensor(%b)"


def array_loop(step):
    """Carries the array %c and the tensor %h; `step` gives %d and %k."""
    return f"""
    %end, %b, %last = pd_op.while(%go, %zero, %a, %x) body {{
    ^bb0(%i: tensor<1xi64>, %c: !pd_op.array<tensor<?x3xf64>>, %h: tensor<?x3xf64>):
      %next = pd_op.increment(%i)
      %more = pd_op.less_than(%next, %three)
      {step}
      pd_op.yield(%more, %next, %d, %k)
    }}
    {JOINED}"""


APPENDS = array_loop("""
    %p = pd_op.multiply(%h, %w)
    %k = pd_op.sin(%p)
    %length = pd_op.array_length(%a)
    %place = pd_op.add(%length, %i)
    %d = pd_op.array_write_(%c, %k, %place)""")
ARRAY_USES = {
    "read": "%y = pd_op.array_read(%a, %two)",
    "from the end": "%y = pd_op.slice_array_dense(%a, %minus_two)",
    "concatenated": f"%b = pd_op.assign_array(%a)\n{JOINED}",
    "stacked": """%b = pd_op.array_write_(%a1, %xw, %one)
        %y, %sizes = pd_op.array_to_tensor(%b, axis = -1, use_stack = true)""",
    "overwritten": f"%b = pd_op.array_write_(%a, %xw, %zero)\n{JOINED}",
    "sliced": f"%b = pd_op.slice_array(%a, %minus_two, %three)\n{JOINED}",
    "popped": """%b, %item = pd_op.array_pop(%a, index = 1)
        %rest, %sizes = pd_op.array_to_tensor(%b)
        %y = pd_op.multiply(%rest, %item)""",
    "twice": """%b = pd_op.array_write_(%a, %x, %three)
        %c = pd_op.array_write_(%a, %xw, %three)
        %p, %sizes = pd_op.array_to_tensor(%b)
        %q, %same = pd_op.array_to_tensor(%c)
        %y = pd_op.multiply(%p, %q)""",
    "in a branch": f"""%b = pd_op.if(%go) then {{
          %c = pd_op.array_write_(%a, %xw, %three)
          pd_op.yield(%c)
        }} otherwise {{
          pd_op.yield(%a2)
        }}
        {JOINED}""",
    "appended to in a loop": APPENDS,
    "read and written in a loop": array_loop("""
        %outer = pd_op.array_read(%a, %i)
        %own = pd_op.array_read(%c, %two)
        %p = pd_op.multiply(%own, %outer)
        %k = pd_op.add(%p, %h)
        %d = pd_op.array_write_(%c, %k, %two)"""),
}


def with_array(use):
    return xpir.parse(f'{ARRAY}{use}\n%s = pd_op.sin(%y)\npd_op.fetch(%s, name = "loss", col = 0)')


@pytest.mark.parametrize("use", ARRAY_USES)
def test_tensor_array(use):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.normal(size=(2, 3)), "w": rng.normal(size=(1, 3))}
    derived = check(with_array(ARRAY_USES[use]), feeds, ["x", "w"], rng)
    check(with_second_loss(derived, 2), feeds, ["x", "w"], rng, loss="again")


def test_a_loop_that_only_appends_is_not_run_again_for_each_step():
    derived = with_array(APPENDS).apply("append-backward{wrt=x}")
    loops = [op for op in derived.module.walk() if isinstance(op, pd_op.WhileOp)]
    assert all(op.parent_op() is derived.module for op in loops)
