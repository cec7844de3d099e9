import itertools

import numpy as np

from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.types import REALS


def hard_values(type):
    if type.kind == "float":
        limits = type.finfo
        return np.array([limits.max, limits.smallest_subnormal, 1 + limits.eps], type.numpy)
    low, high = type.exact_integers
    return np.array([low, high], type.numpy)


def test_sizes_are_numpys():
    assert all(type.size == type.numpy.itemsize for type in DTYPES.values())


def test_a_type_holds_another_if_its_hardest_values_survive_the_cast():
    for wide, narrow in itertools.product(map(DTYPES.get, REALS), repeat=2):
        values = hard_values(narrow)
        with np.errstate(all="ignore"):
            survives = values.astype(wide.numpy).tolist() == values.tolist()
        assert wide.holds(narrow) == survives, (wide.name, narrow.name)
