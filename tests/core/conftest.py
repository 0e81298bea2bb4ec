import numpy as np
import pytest

from ulmc import _core

MOMENTS = [f"{to}_from_{source}" for to in "xv" for source in ("x", "v", "gradient")]


class Kernels:
    def __init__(self, level):
        self.inspect = _core.cores[level].inspect

    def flow_moments(self, *dynamics):
        names = [*MOMENTS, "var_x", "cov_xv", "var_v"]
        return dict(zip(names, self.inspect("flow_moments", dynamics), strict=True))

    def normals(self, count, seed):
        return self.inspect("normals", [seed, count])

    def box_muller(self, words):
        return self.inspect("box_muller", words)

    def subsets(self, population, size, count, seed):
        chosen = self.inspect("subsets", [seed, count, population, size])
        return chosen.astype(np.int64).reshape(count, size)


@pytest.fixture(params=_core.cores)
def core(request):
    """The kernels of each instruction set that this machine can run."""
    return Kernels(request.param)


@pytest.fixture
def oldest():
    return Kernels(min(_core.cores))
