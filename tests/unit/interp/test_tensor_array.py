"""The immutable list behind tensor arrays."""

import random
import tracemalloc
import weakref

import numpy as np

from xpir.interp.kernels.tensor_array import array_pop, array_write, create_array, slice_array
from xpir.interp.tensor_array import Tensors


def test_every_version_stays_equal_to_a_list():
    draw = random.Random(0)
    versions = [(Tensors(range(size)), list(range(size))) for size in (0, 31, 70, 1025)]
    for item in range(1500):
        array, items = draw.choice(versions)
        i, j = (draw.randint(-3, len(items) + 40) for _ in range(2))
        match draw.randrange(4):
            case 0 if items:
                i = draw.choice([0, -1, i]) % len(items)
                versions.append((array.without(i), items[:i] + items[i + 1 :]))
            case 1:
                versions.append((array[i % 4 : j], items[i % 4 : j]))
            case _:
                i = abs(i)
                gap = [None] * (i - len(items))
                versions.append(
                    (array.with_item(i, item), [*items[:i], *gap, item, *items[i + 1 :]])
                )
    assert all(list(array) == items for array, items in versions)


def test_a_change_does_not_copy_the_array():
    x, array = np.zeros(1), create_array()
    for i in range(20_000):
        array = array_write(array, x, i)
    tracemalloc.start()
    changed = [
        *(array_write(array, x, i) for i in (0, 10_000, 20_000)),
        *(array_pop(array, index=index)[0] for index in (0, -1)),
        slice_array(array, (1,), (20_000,)),
    ]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [len(each) - 20_000 for each in changed] == [0, 0, 1, -1, -1, -1]
    assert peak < 8 * 20_000 / 2


def test_a_dropped_item_is_freed():
    array = Tensors(np.zeros(1) for _ in range(9))
    ends = [weakref.ref(array[0]), weakref.ref(array[-1])]
    array = array[1:].without(7)
    assert [end() for end in ends] == [None, None]
