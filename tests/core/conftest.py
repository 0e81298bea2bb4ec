import pytest

from ulmc.support import backend


@pytest.fixture(params=backend.LEVELS)
def core(request):
    """The compiled module of each instruction set that this machine can run."""
    return backend.module_for(request.param)
