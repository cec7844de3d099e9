from xpir.dialects.core.families import import_families
from xpir.passes.core.base import all_passes
from xpir.passes.core.built_in import PASS_MODULES


def test_every_module_that_defines_a_pass_is_listed():
    import_families("xpir.passes")
    homes = {
        name: each.__module__.removeprefix("xpir.passes.")
        for name, each in all_passes().items()
        if each.__module__.startswith("xpir.passes.")
    }
    assert homes == PASS_MODULES
