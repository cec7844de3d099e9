"""Spends what the search left of the budget on speed. Integer kernels need results in 8 bits."""

import math
from dataclasses import replace

from xpir.precision.judge import Judge
from xpir.precision.quantization.scheme import PLAIN, EightBits, Finish
from xpir.precision.search import Choice

_ATTEMPTS = 3
_AIM = 0.9
"""The share of the budget that a proposal aims at."""
_AMPLE = 0.6
"""Within this share of the budget, a model can do without most of its gains."""


def choose_finish(
    scheme: EightBits, judge: Judge, choice: Choice, budget: float
) -> tuple[Finish, Choice]:
    """The choice comes back with the bound that it then has."""

    def bound_of(finish: Finish) -> float:
        return judge.bound(judge.run(scheme.program(choice.low, finish), judge.cases))

    wanted = rounded = scheme.unrounded(choice.low)
    if not wanted or choice.bound > budget:
        return PLAIN, choice
    if choice.bound <= _AMPLE * budget:
        lean = Finish(wanted, is_lean=True)
        if (bound := bound_of(lean)) <= _AMPLE * budget:
            return lean, replace(choice, bound=bound)
    for _ in range(_ATTEMPTS):
        if (bound := bound_of(Finish(rounded))) <= budget:
            was_held_out = choice.was_held_out and rounded == wanted
            return Finish(rounded), replace(choice, bound=bound, was_held_out=was_held_out)
        if (room := (_AIM * budget) ** 2 - choice.bound**2) <= 0:
            break
        model = scheme.result_model(wanted)
        error = model.error(model.mask(rounded)) * math.sqrt(room / (bound**2 - choice.bound**2))
        if not (rounded := model.members(model.best(error, model.mask(wanted)))):
            break
    return PLAIN, choice
