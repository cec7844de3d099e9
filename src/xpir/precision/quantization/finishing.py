"""Spends what the search left of the budget on speed. Integer kernels need results in 8 bits."""

import math
from dataclasses import replace

from xpir.precision.judge import Judge
from xpir.precision.quantization.scheme import PLAIN, EightBits, Finish
from xpir.precision.search import Choice

_ATTEMPTS, _RETREAT = 4, 0.8
_AIM = 0.9
"""The share of the budget that a proposal aims at, at least."""
_AMPLE = 0.6
"""Within this share of the budget, a model can do without most of its gains."""


def choose_finish(
    scheme: EightBits, judge: Judge, choice: Choice, budget: float
) -> tuple[Finish, Choice]:
    """The choice comes back with the bound that it then has."""

    def bound_of(finish: Finish) -> float:
        return judge.bound(judge.run(scheme.program(choice.low, finish), judge.cases))

    wanted = scheme.unrounded(choice.low)
    if not wanted or choice.bound > budget:
        return PLAIN, choice
    if choice.bound <= _AMPLE * budget:
        lean = Finish(wanted, is_lean=True)
        if (bound := bound_of(lean)) <= _AMPLE * budget:
            return lean, replace(choice, bound=bound)
    if (bound := bound_of(Finish(wanted))) <= budget:
        return Finish(wanted), replace(choice, bound=bound)
    model, aim = scheme.result_model(wanted), max(_AIM * budget, (choice.bound + budget) / 2)
    share = (aim**2 - choice.bound**2) / (bound**2 - choice.bound**2)
    error = model.error(model.mask(wanted)) * math.sqrt(share)
    for attempt in range(_ATTEMPTS):
        rounded = model.members(model.best(error * _RETREAT**attempt, model.mask(wanted)))
        if rounded and (bound := bound_of(Finish(rounded))) <= budget:
            return Finish(rounded), replace(choice, bound=bound, was_held_out=False)
    return PLAIN, choice
