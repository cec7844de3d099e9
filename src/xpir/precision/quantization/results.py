"""Spends what the search left of the budget on rounding results, which integer kernels need."""

import math
from dataclasses import replace

from xpir.precision.judge import Judge
from xpir.precision.quantization.scheme import EightBits
from xpir.precision.scheme import LowSet
from xpir.precision.search import Choice

_ATTEMPTS = 3
_AIM = 0.9
"""The share of the budget that a proposal aims at."""


def round_results(
    scheme: EightBits, judge: Judge, choice: Choice, budget: float
) -> tuple[LowSet, Choice]:
    """The layers whose results are rounded, and the choice with its bound after that."""
    wanted = rounded = scheme.unrounded(choice.low)
    if not wanted or choice.bound > _AIM * budget:
        return frozenset(), choice
    for _ in range(_ATTEMPTS):
        bound = judge.bound(judge.run(scheme.program(choice.low, rounded), judge.cases))
        if bound <= budget:
            was_held_out = choice.was_held_out and rounded == wanted
            return rounded, replace(choice, bound=bound, was_held_out=was_held_out)
        model = scheme.result_model(wanted)
        share = ((_AIM * budget) ** 2 - choice.bound**2) / (bound**2 - choice.bound**2)
        error = model.error(model.mask(rounded)) * math.sqrt(share)
        if not (rounded := model.members(model.best(error, model.mask(wanted)))):
            break
    return frozenset(), choice
