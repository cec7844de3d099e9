"""A replay must give what the interpreter gives, to the bit, whatever changes between runs."""

import sys
from itertools import combinations

import numpy as np
import pytest
from threaded_ranks import ThreadedRanks, ThreadGroup

import xpir
from xpir.distributed import launch as ranks
from xpir.interp.native.launch import Launch
from xpir.interp.replay import places, segments
from xpir.interp.replay.tape import Tape

WEIGHTS = {"w": np.random.default_rng(0).normal(size=(8, 8)).astype("float32") / 2}
HEADER = """
%x = pd_op.data(name = "x", shape = [-1, 8])
%n = pd_op.data(name = "n", shape = [1], dtype = i64)
%w = pd_builtin.parameter(parameter_name = "w") : tensor<8x8xf32>
%zero = pd_op.full(shape = [1], value = 0, dtype = i64)
%one = pd_op.full(shape = [1], value = 1, dtype = i64)
%unit = pd_op.full(shape = [1], value = 1)
%xw = pd_op.matmul(%x, %w)
%h = pd_op.tanh(%xw)
"""
DECODER = """
%go = pd_op.less_than(%zero, %n)
%count, %cache = pd_op.while(%go, %zero, %h) body {
^bb0(%i: tensor<1xi64>, %past: tensor<?x8xf32>):
  %keys = pd_op.matmul(%x, %w)
  %scores = pd_op.matmul(%past, %keys, transpose_y = true)
  %weights = pd_op.softmax(%scores)
  %mixed = pd_op.matmul(%weights, %x)
  %new = pd_op.slice(%mixed, %zero, %one, axes = [0])
  %parts = pd_builtin.combine(%new, %past)
  %longer = pd_op.concat(%parts, %zero)
  %next = pd_op.increment(%i)
  %again = pd_op.less_than(%next, %n)
  pd_op.yield(%again, %next, %longer)
}
%y = pd_op.matmul(%cache, %w)
"""
ROWS_IN_PLACE = """
%two = pd_op.full(shape = [1], value = 2, dtype = i64)
%go = pd_op.less_than(%zero, %two)
%many = pd_op.full_int_array(value = [40, 1])
%start = pd_op.tile(%h, %many)
%count, %table = pd_op.while(%go, %zero, %start) body {
^bb0(%i: tensor<1xi64>, %old: tensor<?x8xf32>):
  %next = pd_op.increment(%i)
  %last = pd_op.slice(%old, %zero, %one, axes = [0])
  %row = pd_op.matmul(%last, %w)
  %end = pd_op.increment(%next)
  %set = pd_op.set_value_with_tensor(%old, %row, %next, %end, %one, axes = [0])
  %twice = pd_op.set_value_with_tensor(%set, %last, %zero, %one, %one, axes = [0])
  %again = pd_op.less_than(%next, %two)
  pd_op.yield(%again, %next, %twice)
}
%y = pd_op.subtract(%table, %start)
"""
BODIES = {
    "decoder": DECODER,
    "rows in place": ROWS_IN_PLACE,
    "branch": """
        %odd = pd_op.greater_than(%n, %one)
        %taken = pd_op.if(%odd) then {
          %a = pd_op.matmul(%h, %w)
          pd_op.yield(%a)
        } otherwise {
          pd_op.yield(%h)
        }
        %y = pd_op.add(%taken, %x)""",
    "sizes from data": """
        %positive = pd_op.greater_than(%h, %x)
        %some = pd_op.masked_select(%h, %positive)
        %a = pd_op.exp(%some)
        %b = pd_op.sin(%a)
        %c = pd_op.cos(%b)
        %y = pd_op.add(%c, %some)""",
    "bounds from data": """
        %end = pd_op.increment(%n)
        %column = pd_op.slice(%h, %n, %end, axes = [1])
        %y = pd_op.multiply(%column, %x)""",
    "a kept value is overwritten": """
        %ones = pd_op.full_like(%h, %unit, dtype = f64)
        %wide = pd_op.cast(%h, dtype = f64)
        %a = pd_op.sin(%wide)
        %b = pd_op.atan2(%ones, %a)
        %c = pd_op.subtract(%ones, %b)
        %y = pd_op.maximum(%c, %wide)""",
    "movement": """
        %t = pd_op.transpose(%h, perm = [1, 0])
        %flipped = pd_op.flip(%t, axis = [0])
        %both = pd_builtin.combine(%flipped, %t)
        %stacked = pd_op.stack(%both, axis = -1)
        %turned = pd_op.transpose(%stacked, perm = [2, 1, 0])
        %flat = pd_op.flatten(%turned, start_axis = 0, stop_axis = 1)
        %times = pd_op.full_int_array(value = [2, 3])
        %tiled = pd_op.tile(%flat, %times)
        %y = pd_op.mean(%tiled, %zero)""",
    "integers": """
        %best = pd_op.argmax(%h, %one)
        %rows = pd_op.embedding(%best, %w)
        %moved = pd_op.scale(%best, %unit, bias = 2)
        %same = pd_op.equal(%moved, %n)
        %mask = pd_op.cast(%same, dtype = f32)
        %column = pd_op.unsqueeze(%mask, %one)
        %y = pd_op.add(%rows, %column)""",
    "decomposed, and rounded": """
        %low = pd_op.cast(%h, dtype = f16)
        %gated = pd_op.swiglu(%low)
        %soft = pd_op.celu(%gated)
        %y = pd_op.sin(%soft)""",
    "tensor array": """
        %empty = pd_op.create_array()
        %first = pd_op.array_write_(%empty, %h, %zero)
        %second = pd_op.array_write_(%first, %x, %one)
        %chosen = pd_op.minimum(%n, %one)
        %read = pd_op.array_read(%second, %chosen)
        %all, %sizes = pd_op.array_to_tensor(%second, use_stack = true)
        %y = pd_op.add(%all, %read)""",
    "random": """
        %half = pd_op.full(shape = [1], value = 0.5)
        %kept, %mask = pd_op.dropout(%h, %half, is_test = false)
        %columns = pd_op.slice(%kept, %zero, %n, axes = [1])
        %y = pd_op.exp(%columns)""",
    "an input comes back": "%y = pd_op.assign(%x)",
    "nothing varies": "%y = pd_op.full_like(%h, %unit)",
}


def program(body):
    return xpir.parse(f'{HEADER}{body}\npd_op.fetch(%y, name = "y", col = 0)', WEIGHTS)


def feeds(seed, rows=3, n=2):
    x = np.random.default_rng(seed).normal(size=(rows, 8)).astype("float32")
    return {"x": x, "n": np.array([n])}


def executors(program, **options):
    """One that replays, and one that interprets the same kernels."""
    replaying, plain = (xpir.Executor(program, kernels="compiled", **options) for _ in range(2))
    for routine in plain._plan._routines:
        routine.shortcut = None
    return replaying, plain


def bits(arrays):
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


def warmed(program, **options):
    both = executors(program, **options)
    for executor in both:
        for seed in range(5):
            executor.run(feeds(seed))
    return both


@pytest.fixture
def plays(monkeypatch):
    """The tapes that have been played to their ends."""
    played, play = [], Tape.play

    def watched(tape, inputs):
        outputs = play(tape, inputs)
        played.append(tape)
        return outputs

    monkeypatch.setattr(Tape, "play", watched)
    return played


@pytest.mark.parametrize("name", BODIES)
def test_it_agrees_as_values_conditions_and_shapes_change(name, plays):
    replaying, plain = executors(text := program(BODIES[name]))
    reference = xpir.Executor(text, kernels="numpy")
    cases = [(3, 2)] * 6 + [(3, 0), (3, 5), (3, 1)] * 3 + [(1, 2), (4, 2)] * 6 + [(3, 2)] * 5
    for seed, (rows, n) in enumerate(cases):
        given = feeds(seed, rows, n)
        got = replaying.run(given)
        assert bits(got) == bits(plain.run(given))
        np.testing.assert_allclose(got[0], reference.run(given)[0], rtol=2e-3, atol=1e-5)
        assert replaying.last_op_stats == reference.last_op_stats
    assert replaying.op_stats == reference.op_stats
    assert plays


@pytest.mark.parametrize("name", ["decoder", "rows in place", "movement", "integers", "branch"])
def test_a_whole_run_is_one_tape(name, plays):
    replaying, _ = warmed(program(BODIES[name]))
    plays.clear()
    replaying.run(feeds(9))
    assert len(plays) == 1
    assert len(replaying._plan._main.shortcut._pieces) == 1


def test_a_loop_of_changing_length_replays_each_length_of_its_cache(plays):
    replaying, _ = warmed(program(DECODER))
    for n in (3, 6, 7, 6, 8, 7):
        replaying.run(feeds(n, n=n))
    plays.clear()
    replaying.run(feeds(0, n=5))
    assert len(set(plays)) >= 5


def test_a_loop_computes_what_does_not_change_once(monkeypatch):
    calls, call = [], Launch.__call__
    monkeypatch.setattr(Launch, "__call__", lambda *given: calls.append(0) or call(*given))
    _, plain = executors(program(DECODER))
    counts = []
    for n in (0, 1, 2):
        calls.clear()
        plain.run(feeds(0, n=n))
        counts.append(len(calls))
    assert counts[1] - counts[0] == counts[2] - counts[1] + 1
    assert plain.last_op_stats["pd_op.matmul"]["float32"] == 2 + 2 * 3


@pytest.mark.parametrize("name", ["movement", "an input comes back", "nothing varies"])
def test_outputs_and_feeds_stay_the_users(name):
    replaying, _ = warmed(program(BODIES[name]))
    first = replaying.run(given := feeds(7))
    kept = bits(first)
    replaying.run(feeds(8))[0][...] = 99
    assert bits(first) == kept == bits(replaying.run(given))
    assert bits(given.values()) == bits(feeds(7).values())


def test_feeds_may_lie_in_any_layout():
    replaying, plain = executors(program(BODIES["movement"]))
    wide = np.random.default_rng(0).normal(size=(16, 16)).astype("float32")
    for x in (wide[:8, :8].T, wide[::2, ::2], wide[::-2, :8], np.broadcast_to(wide[0, :8], (8, 8))):
        for _ in range(5):
            wide *= -0.9
            given = {"x": x, "n": [2]}
            assert bits(replaying.run(given)) == bits(plain.run(given))


def test_it_follows_a_changed_weight(plays):
    replaying, _ = warmed(program(DECODER))
    weight = WEIGHTS["w"].T.copy()
    replaying.parameters["w"] = weight
    plays.clear()
    for seed in range(6):
        weight *= 0.9
        want = xpir.Executor(xpir.Program(program(DECODER).module, {"w": weight}), kernels="numpy")
        np.testing.assert_allclose(replaying.run(feeds(seed)), want.run(feeds(seed)), atol=1e-5)
    assert plays


def test_training_keeps_its_bits(plays):
    b = xpir.Builder()
    noise = b.uniform([1, 8], 0.0, 1.0, dtype="float32")
    b.output("loss", b.mean(b.square(b.linear(b.input("x", [-1, 8]) + noise, 4)), []))
    replaying, plain = executors(b.program().apply("append-backward,append-optimizer{kind=adam}"))
    for seed in range(8):
        given = {"x": feeds(seed)["x"]}
        assert bits(replaying.run(given)) == bits(plain.run(given))
    assert bits(replaying.parameters.values()) == bits(plain.parameters.values())
    assert plays


def test_ranks_exchange_once_in_each_run(monkeypatch, plays):
    exchanges, gather = [], ThreadGroup.all_gather
    monkeypatch.setattr(ranks, "start", ThreadedRanks)
    monkeypatch.setattr(ThreadGroup, "all_gather", lambda *a: exchanges.append(0) or gather(*a))
    text = """builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<mp = 2>} {
      %x = pd_op.data(name = "x", shape = [-1, 8])
      %whole = pd_builtin.parameter(parameter_name = "w") : tensor<8x8xf32>
      %w = pd_dist.shard_tensor(%whole, placements = [S1])
      %a = pd_op.matmul(%x, %w)
      %b = pd_op.sin(%a)
      %c = pd_op.cos(%b)
      %y = pd_op.softmax(%c)
      pd_op.fetch(%y, name = "y", col = 0)
    }"""
    sharded = xpir.Executor(xpir.parse(text, WEIGHTS).apply("shard"), kernels="compiled")
    reference, counts = xpir.Executor(xpir.parse(text, WEIGHTS), kernels="numpy"), set()
    for seed in range(10):
        exchanges.clear()
        given = {"x": feeds(seed)["x"]}
        np.testing.assert_allclose(sharded.run(given), reference.run(given), atol=1e-6)
        counts.add(len(exchanges))
    assert plays
    assert len(counts) == 1
    assert exchanges


def test_each_run_prints_once(capsys, plays):
    body = """
        %a = pd_op.sin(%h)
        %b = pd_op.cos(%a)
        %shown = pd_op.print(%n, message = "!")
        %y = pd_op.exp(%b)"""
    executor = xpir.Executor(program(body), kernels="compiled")
    for n in range(10):
        executor.run(feeds(n, n=n))
    assert capsys.readouterr().err.splitlines() == [f"! int64[1] [{n}]" for n in range(10)]
    assert plays


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%y = pd_op.embedding(%n, %w)", "pd_op.embedding.*out of bounds"),
        (DECODER, "has not ended after 20 iterations"),
        (
            "%nine = pd_op.full(shape = [1], value = 9, dtype = i64)\n"
            "%ok = pd_op.less_than(%n, %nine)\npd_op.assert(%ok)\n%y = pd_op.exp(%h)",
            "assertion failed",
        ),
    ],
)
def test_a_fault_is_explained_and_leaves_no_trace(body, message):
    replaying, plain = warmed(program(body), max_iterations=20)
    for _ in range(6):
        with pytest.raises(xpir.XpirError, match=message):
            replaying.run(feeds(0, n=30))
    assert bits(replaying.run(feeds(1))) == bits(plain.run(feeds(1)))


@pytest.mark.parametrize("earlier_runs", [3, 5], ids=["recording", "playing"])
def test_ctrl_c_spoils_no_later_run(earlier_runs):
    text = program(ROWS_IN_PLACE)
    want = bits(executors(text)[1].run(feeds(9)))

    def attempt(after):
        executor, lines = xpir.Executor(text, kernels="compiled", threads=1), []
        for seed in range(earlier_runs):
            executor.run(feeds(seed))

        def trace(frame, event, _):
            lines.append(event)
            if len(lines) == after:
                raise KeyboardInterrupt
            return trace if "xpir.interp.replay" in frame.f_globals.get("__name__", "") else None

        sys.settrace(trace)
        try:
            executor.run(feeds(0))
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert [bits(executor.run(feeds(9))) for _ in range(5)] == [want] * 5
        return len(lines)

    for after in np.linspace(1, attempt(None), 12, dtype=int):
        attempt(after)


def test_shapes_that_never_recur_are_not_recorded(plays):
    replaying, _ = executors(program(BODIES["movement"]))
    for rows in [*range(1, 20)] * 5:
        replaying.run(feeds(0, rows))
    assert not plays


def test_tapes_keep_within_their_memory(monkeypatch, plays):
    monkeypatch.setattr(segments, "_MOST_BYTES", 1 << 16)
    replaying, plain = executors(program(BODIES["movement"]))
    for rows in (4000, *range(1, 40)):
        for seed in range(4):
            assert bits(replaying.run(feeds(seed, rows))) == bits(plain.run(feeds(seed, rows)))
    assert 0 < len(set(plays)) < 20
    assert max(len(tape._inputs[0]) for tape in plays) < 40


@pytest.mark.parametrize("seed", range(5))
def test_blocks_that_live_together_do_not_overlap(seed):
    draw, blocks = np.random.default_rng(seed).integers, []
    for time in range(60):
        block = places.Block(0, 64 * draw(1, 6), time, time + draw(0, 8))
        dying = [b for b in blocks if b.last == time and b.size >= block.size]
        block.original = dying[0] if dying else None
        blocks.append(block)
    extent = places.lay_out(blocks)
    for a, b in combinations(blocks, 2):
        if a.last >= b.first and b.original is not a:
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset
    assert extent == max(b.offset + b.size for b in blocks) < sum(b.size for b in blocks) / 3
