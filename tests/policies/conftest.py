import pytest

from support import policies


@pytest.fixture(params=[policies.separate, policies.shared])
def make(request):
    """The constructor of each policy class in turn."""
    return request.param


@pytest.fixture(params=policies.SETTINGS)
def configured(make, request):
    """A policy of each class in each configuration, stopped mid-run."""
    return policies.trained(make(**policies.SETTINGS[request.param]), rounds=150)
