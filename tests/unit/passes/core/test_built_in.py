from xpir.dialects.core.families import import_families
from xpir.passes.core.base import all_passes
from xpir.passes.core.built_in import PASS_MODULES


def test_every_module_that_defines_a_pass_is_listed():
    import_families("xpir.passes")
    modules = {each.__module__ for each in all_passes().values()}
    assert {name for name in modules if name.startswith("xpir.passes.")} == set(PASS_MODULES)
