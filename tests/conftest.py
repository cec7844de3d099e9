import pytest


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    """Keeps compiled kernels out of the user's cache, in subprocesses too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XPIR_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield
