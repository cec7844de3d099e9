import math
from types import SimpleNamespace

from xpir.precision.error_model import Edge, ErrorModel
from xpir.precision.judge import Row
from xpir.precision.search import Search


def test_unlucky_trials_do_not_leave_the_budget_unused():
    """Each of 100 ops adds 1 to the squared error, but the first two sets tried are far worse."""
    ops, seen = list(range(1, 101)), {}

    def errors(sets, cases):
        (low,) = sets
        error = math.sqrt(len(low)) * {0: 1.6, 1: 2}.get(seen.setdefault(low, len(seen)), 1)
        return {0: [Row(error, 0.0, error)]}

    scheme = SimpleNamespace(
        model=ErrorModel(dict.fromkeys(ops, 1), [Edge(None, op, 1, None) for op in ops]),
        nanoseconds=1e9,
        forms=lambda low: [lambda _: low],
        emulate=lambda low, _: [low],
        measure_terms=lambda _: True,
    )
    judge = SimpleNamespace(
        cases=[0],
        held_out=[],
        aggregate="worst",
        is_smooth=True,
        feeds=list,
        errors=errors,
        bound=lambda found: found[0][0].error,
    )
    choice = Search(scheme, judge, lambda *_: None).run(budget=7)
    assert 44 <= len(choice.low) <= 49
