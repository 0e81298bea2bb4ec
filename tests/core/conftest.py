import pytest

from ulmc import _backend


@pytest.fixture(params=_backend.LEVELS)
def core(request):
    """The compiled module of each instruction set that this machine can run."""
    return _backend.module_for(request.param)
