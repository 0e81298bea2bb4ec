"""Reading rewards and propensities, and telling which family the rewards belong to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ulmc.features.spelling import MISSING, fold, level_key, listing
from ulmc.models import Linear, Logistic, Network, Poisson, Revenue
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.tables.notices import counted, logger
from ulmc.tables.table import Table, present

FAMILIES = {"logistic": Logistic, "poisson": Poisson, "linear": Linear, "revenue": Revenue}


def infer_model(rewards: Any, name: str | None = None, *, are_means: bool = False) -> Any:
    """Return the model called `name`, or else the one that suits `rewards`, with a notice."""
    if name == "network":
        return Network(infer_model(rewards, are_means=are_means))
    if name is None:
        name, reason = _family(checks.floats("rewards", rewards), are_means)
        logger.info(f"model: {name}, as {reason} (--model overrides it)")
    checks.choice("model", name, [*FAMILIES, "network"])
    return FAMILIES[name]()


def model_named(name: str, usual: Any) -> Any:
    """Return a family by its name, or a "network" of the `usual` model's family."""
    checks.choice("model", name, [*FAMILIES, "network"])
    return Network(getattr(usual, "family", usual)) if name == "network" else FAMILIES[name]()


def successes(table: Table, column: str, words: Sequence[Any]) -> Floats:
    """Return 1 for the cells that are these words or, with none, for those that are filled."""
    cells = table.categories(column)
    if not words:
        are_filled = [fold(cell) not in (*MISSING, "nat") for cell in cells.categories]
        return np.asarray(np.array(are_filled, float)[cells.codes])
    keys = list(map(level_key, cells.categories))
    absent = [word for word in words if level_key(word) not in keys]
    complaint = f"column {column!r} never holds {listing(absent)}, only {listing(cells.categories)}"
    if len(absent) == len(words):
        raise ValueError(f"{table.name}: {complaint}")
    if absent:
        logger.warning(complaint)
    return np.asarray(np.isin(keys, list(map(level_key, words)))[cells.codes], float)


def rows_with_reward(
    table: Table, column: str, default: float | None = None
) -> tuple[Table, Floats]:
    """Return the rows that have a reward, or all if there is a `default`, and their rewards."""
    rewards = _reward_values(table, column)
    if not (missing := np.isnan(rewards)).any():
        return table, rewards
    where, rows = table.describe(column, missing), counted(int(missing.sum()), "row")
    if default is not None:
        logger.info(f"{where}: using {default:g} as the reward of {rows}")
        return table, np.where(missing, default, rewards)
    if missing.all():
        raise ValueError(f"{table.name}: no row has a reward in column {column!r}")
    logger.warning(f"{where}: skipped {rows} without a reward")
    return table.take(~missing), rewards[~missing]


def model_for(
    table: Table, column: str, rewards: Floats, model: Any, counts: Floats | None, are_totals: bool
) -> Any:
    """Return the rewards' model, given as an object, a family's name or None, and check them.

    With `counts`, each reward is the mean of so many. With `are_totals`, the column has sums.
    """
    are_means = counts is not None and counts.max() > 1
    if counts is not None and are_means:
        if not are_totals:
            _check_means(table, column, rewards, model, counts)
        if model in (None, "network") and rewards.max() <= 1 and _are_rates(rewards, counts):
            logger.info("model: logistic, as the rewards look like rates (--model overrides it)")
            model = Network(Logistic()) if model else Logistic()
    if model is None or isinstance(model, str):
        odd = (rewards != 0) & (rewards != 1)
        if model is None and odd.sum() <= max(1, table.rows // 1000) <= (rewards == 1).sum() / 5:
            table.refuse(
                column, odd, "the other rewards are 0 or 1: correct it, or choose a --model"
            )
        model = infer_model(rewards, model, are_means=are_means)
    family = model.family if isinstance(model, Network) else model
    if isinstance(family, Logistic):
        table.refuse(column, (rewards < 0) | (rewards > 1), "a logistic reward must be in [0, 1]")
    if isinstance(family, Poisson):
        table.refuse(column, rewards < 0, "a Poisson reward cannot be negative")
    if not isinstance(family, Logistic):
        warn_of_outliers(table, column, rewards, " It counts in full.")
    return model


def warn_of_outliers(table: Table, column: str, values: Floats, remark: str = "") -> None:
    """Name the few values that lie many times further out than all the others."""
    if len(known := present(values)) >= 20:
        sample = known[:: 1 + len(known) // 20_000]
        centre = np.median(sample)
        gaps = np.abs(sample - centre)
        # No wild value can lie within this, so most large columns need no more than their sample.
        if max(known.max() - centre, centre - known.min()) <= 10 * np.sort(gaps)[-8]:
            return
        gaps = np.abs(values - centre)
        rank = 2 + min(len(known) // 400, int((gaps > 0).sum()) // 20, 6)
        usual = np.partition(np.nan_to_num(gaps), -rank)[-rank]
        if usual > 0 and (wild := gaps > 10 * usual).any():
            logger.warning(
                f"{table.describe(column, wild)}: far from all the others; is it a mistake?{remark}"
            )


def read_counts(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    table.refuse(column, (values < 0) | (values > 1e15), "a weight must be from 0 to 1e15")
    return values


def read_propensities(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    table.refuse(column, (values <= 0) | (values > 1), "a propensity must be in (0, 1]")
    table.refuse(column, values < 1 / checks.LARGEST, "so small a propensity cannot be inverted")
    return values


def _reward_values(table: Table, column: str) -> Floats:
    """Return a column of numbers, or of Y and N or T and F, which in a feature would be levels."""
    values, stray = table.parse(column)
    if stray.any() and np.isnan(values).all():
        letters = np.asarray(pc.ascii_lower(table.text(column)))
        for yes, no in ("yn", "tf"):
            if np.isin(letters[stray], [yes, no]).all():
                return np.where(stray, letters == yes, np.nan)
    return table.numbers(column, missing=True, advice=" (--success names the words that count)")


def _check_means(table: Table, column: str, rewards: Floats, model: Any, counts: Floats) -> None:
    if (totals := rewards > 1).any() and not (rewards % 1).any():
        rule = "beside a weight the reward is a mean, not a total: for a count, use --out-of"
        if model in (None, "network", "logistic") or isinstance(model, Logistic):
            table.refuse(column, totals, f"{rule}, or choose another --model if these are means")
        logger.warning(f"{table.describe(column, totals)}; {rule}")
    mean = np.average(rewards, weights=counts)
    logger.info(f"each reward is read as a mean, not a total: {mean:.4g} a decision overall")


def _are_rates(means: Floats, counts: Floats) -> bool:
    """Return whether each is a whole number of its trials, as far as their decimals show."""
    nearest = np.round(means * counts) / counts
    digits = next(
        (digits for digits in range(2, 6) if np.allclose(means, means.round(digits), 0, 1e-12)), 6
    )
    return bool(means.min() >= 0 and (np.abs(means - nearest) <= 10.0**-digits).all())


def _family(rewards: Floats, are_means: bool) -> tuple[str, str]:
    if np.isin(rewards, (0, 1)).all():
        return "logistic", "every reward is 0 or 1"
    is_whole = rewards.min() >= 0 and (rewards == np.round(rewards)).all()
    if is_whole and rewards.min() >= 1 and rewards.max() <= 10:
        return "linear", "the rewards look like ratings"
    # Differences between rows add to a count's variance, but amounts such as cents have far more.
    are_counts = is_whole and 0.5 <= rewards.var() / rewards.mean() <= 10
    # Counts that are mostly 0 are also often 1. A few refunds leave amounts what they are.
    are_orders = np.mean(rewards == 0) > 0.5 and (rewards > 0).sum() > 2 * (rewards < 0).sum()
    # A mean over several visitors does not show how many of them ordered.
    if are_orders and not are_means and not (are_counts and (rewards == 1).any()):
        return "revenue", "most rewards are 0, and the others amounts"
    if are_counts:
        return "poisson", "the rewards look like counts"
    if is_whole:
        return "linear", "the rewards are whole numbers that do not spread as counts do"
    return "linear", "some rewards are negative or fractional"
