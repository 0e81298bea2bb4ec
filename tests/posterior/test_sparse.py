import numpy as np
import pandas as pd
import pytest

import ulmc
from support import twins


@pytest.mark.parametrize("family", twins.MODELS)
def test_the_sparse_chain_agrees_with_the_dense_sampler(family):
    # Each side has at least 1,600 effective draws: these are four standard errors of the gaps.
    mean, sd = twins.errors(family)
    assert mean < 4 * np.sqrt(2 / 1600)
    assert sd < 4 * np.sqrt(1 / 1600)


def test_raw_features_name_their_coefficients():
    frame = pd.DataFrame({"city": ["Oslo", "Lima"] * 50, "words": [["a"], ["a"], ["b"], []] * 25})
    y = np.random.default_rng(0).normal(np.tile([0, 0, 3, 0], 25), 0.3)
    means = ulmc.sample(ulmc.Linear(), frame, y, draws=100, seed=0).summary()["mean"]
    assert set(means.index) == {"intercept", "city=Oslo", "city=Lima", "words=a", "words=b"}
    assert means["words=b"] - means["words=a"] == pytest.approx(3, abs=0.3)
