"""Draws from a posterior, and collecting them from chains."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ulmc._core import Chain
from ulmc.posterior.diagnostics import FEWEST_DRAWS, effective_size, r_hat
from ulmc.support import checks
from ulmc.support.checks import Floats

if TYPE_CHECKING:
    import pandas as pd

_BURN_IN = 20
_FEWEST_TO_JUDGE = 400  # draws, over all the chains, that the diagnostics need
_MOST_THINNING = 16
_MOST_R_HAT = 1.05
# The efficiency is the effective sample size over the number of draws.
_POOR_EFFICIENCY = 0.1  # Below this, a warning is given.
_ENOUGH_EFFICIENCY = 0.4  # From this on, the draws are accepted.
_TARGET_EFFICIENCY = 0.6  # More thinning aims at this.


@dataclass(frozen=True, eq=False)
class Posterior:
    """`draws` has shape (chains, draws, coefficients), and `names` names the coefficients.

    `gradients` counts the chains' evaluations of the gradient, full or on a minibatch, with warm-up
    and thinning. `step_size` is their mean step. Exact draws cost no gradient, and have no step.

    >>> import ulmc
    >>> posterior = ulmc.sample(ulmc.Linear(), None, [4.0, 5.0] * 100, seed=0)
    >>> print(posterior.summary().loc["intercept", "mean"].round(1))
    4.5
    """

    draws: Floats
    names: tuple[str, ...]
    gradients: int = 0
    step_size: float | None = None

    def __repr__(self) -> str:
        return "Posterior({} chains, {} draws, {} coefficients)".format(*self.draws.shape)

    def summary(self) -> "pd.DataFrame":
        """Return a pandas DataFrame: mean, sd, q2.5, q50, q97.5, ess and r_hat by coefficient."""
        import pandas as pd

        if self.draws.shape[1] < FEWEST_DRAWS:
            raise ValueError(f"a summary needs at least {FEWEST_DRAWS} draws a chain")
        pooled = self.draws.reshape(-1, len(self.names))
        columns = {"mean": pooled.mean(axis=0), "sd": pooled.std(axis=0, ddof=1)}
        columns |= {f"q{level}": np.percentile(pooled, level, axis=0) for level in (2.5, 50, 97.5)}
        columns |= {"ess": effective_size(self.draws), "r_hat": r_hat(self.draws)}
        return pd.DataFrame(columns, index=list(self.names))

    def to_arviz(self) -> Any:
        """Return the draws for ArviZ, as the variable `theta` with the dimension `coefficient`."""
        try:
            import arviz
        except ImportError as error:
            raise ImportError("to_arviz needs ArviZ: pip install arviz") from error
        posterior = {"theta": self.draws}
        labels = {"coords": {"coefficient": list(self.names)}, "dims": {"theta": ["coefficient"]}}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior, **labels)
        return arviz.from_dict({"posterior": posterior}, **labels)


def check_draws(draws: Any, chains: int, coefficients: int) -> int:
    count = checks.count("draws", draws)
    # The diagnostics need several times the space of the draws.
    size = 64.0 * chains * max(count, _FEWEST_TO_JUDGE) * coefficients
    checks.fits_in_memory(f"{chains:,} chain(s) of {count:,} draws", size)
    return count


def collect(
    run: Callable[[int, int], Floats], draws: int, started: Sequence[Chain], names: Sequence[str]
) -> Posterior:
    """Call `run(count, thinning)`, thinning more each time, until the draws are nearly independent.

    The chains go on from one call to the next. So a run that proves too dense is thinned, and only
    the rest is drawn. One that mixes poorly may still be warm-up, and is dropped.
    """
    chains = len(started)
    count = max(draws, _FEWEST_TO_JUDGE // min(chains, 4))
    thinning = 1
    run(_BURN_IN, thinning)
    kept: list[Floats] = []
    while True:
        missing = count - sum(part.shape[1] for part in kept)
        found = np.concatenate([*kept, run(missing, thinning).reshape(chains, missing, -1)], axis=1)
        efficiency = effective_size(found).min() / (chains * count)
        is_last = thinning == _MOST_THINNING
        # R-hat takes long, and need not be known of draws that are too dense in any case.
        worst_r_hat = (
            r_hat(found).max() if is_last or efficiency >= _ENOUGH_EFFICIENCY else math.nan
        )
        if is_last or worst_r_hat <= _MOST_R_HAT:
            break
        factor = max(2, math.ceil(_TARGET_EFFICIENCY / efficiency))
        is_only_dense = _POOR_EFFICIENCY <= efficiency < _ENOUGH_EFFICIENCY
        kept = [found[:, (count - 1) % factor :: factor]] if is_only_dense else []
        thinning = min(_MOST_THINNING, thinning * factor)
    if efficiency < _POOR_EFFICIENCY or worst_r_hat > _MOST_R_HAT:
        effective = efficiency * chains * count
        warnings.warn(
            f"the chains mix poorly (R-hat {worst_r_hat:.2f}, effective sample size "
            f"{effective:.0f} of {chains * count}). Use the default sampler, or a "
            "larger step_size or more steps; with the default, use a narrower prior or more draws",
            RuntimeWarning,
            stacklevel=4,
        )
    gradients = sum(chain.gradients() for chain in started)
    step_size = float(np.mean([chain.step_size() for chain in started]))
    return Posterior(found[:, :draws], tuple(names), gradients, step_size or None)
