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

# An outlier is this many times further from the median than the furthest ordinary value.
_OUTLIER_FACTOR = 10
_MOST_OUTLIERS = 7  # With more than this, they are ordinary values.
_LEAST_VALUES_FOR_OUTLIERS = 20
_OUTLIER_SAMPLE = 20_000  # the most values from which the median is estimated
# A blank may stand for 0 if a smaller share of the rewards are 0, and a larger one are blank.
_FEWEST_ZEROS = 0.01
_MOST_BLANKS = 0.2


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
    """Return 1 where a cell is one of `words`, else 0. With no words, any filled cell is 1."""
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
    missing = np.isnan(rewards)
    if not missing.any():
        return table, rewards
    where = table.describe(column, missing)
    rows = counted(int(missing.sum()), "row")
    if default is not None:
        logger.info(f"{where}: using {default:g} as the reward of {rows}")
        return table, np.where(missing, default, rewards)
    if missing.all():
        raise ValueError(f"{table.name}: no row has a reward in column {column!r}")
    known = rewards[~missing]
    are_many = missing.sum() > max(1, _MOST_BLANKS * table.rows)
    if (known == 1).all() or (are_many and np.mean(known == 0) < _FEWEST_ZEROS):
        raise ValueError(
            f"{where}, and hardly any reward is 0, so a blank may mean 0: if it does, give "
            "--default-reward 0 or write the zeros; if not, remove those rows"
        )
    logger.warning(f"{where}: skipped {rows} without a reward")
    return table.take(~missing), known


def model_for(
    table: Table, column: str, rewards: Floats, model: Any, counts: Floats | None, are_totals: bool
) -> Any:
    """Return the model for the rewards, and refuse rewards that it cannot take.

    `model` is a model, a model's name, or None to infer one. With `counts`, each reward is the mean
    of that many decisions. `are_totals` says that the table's column held their sums.
    """
    are_means = counts is not None and counts.max() > 1
    if counts is not None and are_means:
        if not are_totals:
            _check_means(table, column, rewards, model, counts)
        if model in (None, "network") and rewards.max() <= 1 and _are_rates(rewards, counts):
            logger.info("model: logistic, as the rewards look like rates (--model overrides it)")
            model = Network(Logistic()) if model else Logistic()
    if model is None or isinstance(model, str):
        not_binary = (rewards != 0) & (rewards != 1)
        # A few other values among many 0s and 1s are probably mistakes.
        few = max(1, table.rows // 1000)
        if model is None and not_binary.sum() <= few <= (rewards == 1).sum() / 5:
            table.refuse(
                column, not_binary, "the other rewards are 0 or 1: correct it, or choose a --model"
            )
        model = infer_model(rewards, model, are_means=are_means)
    family = model.family if isinstance(model, Network) else model
    if isinstance(family, Logistic):
        table.refuse(column, (rewards < 0) | (rewards > 1), "a logistic reward must be in [0, 1]")
    if isinstance(family, Poisson):
        table.refuse(column, rewards < 0, "a Poisson reward cannot be negative")
    if not isinstance(family, Logistic):
        warn_of_outliers(
            table, column, rewards, " It counts in full, unless a policy sets it aside."
        )
    return model


def warn_of_outliers(table: Table, column: str, values: Floats, remark: str = "") -> None:
    """Warn if a few values lie many times further from the median than all the others."""
    known = present(values)
    if len(known) < _LEAST_VALUES_FOR_OUTLIERS:
        return
    sample = known[:: 1 + len(known) // _OUTLIER_SAMPLE]
    centre = np.median(sample)
    distances = np.abs(sample - centre)
    # The sample gives a lower bound on `ordinary` below, so most large columns can stop here.
    furthest = max(known.max() - centre, centre - known.min())
    if furthest <= _OUTLIER_FACTOR * np.sort(distances)[-(_MOST_OUTLIERS + 1)]:
        return
    distances = np.abs(values - centre)
    # One value may be an outlier. Each further one takes 400 values, and 20 off the median.
    off_median = int((distances > 0).sum())
    most_outliers = 1 + min(len(known) // 400, off_median // 20, _MOST_OUTLIERS - 1)
    rank = most_outliers + 1
    ordinary = np.partition(np.nan_to_num(distances), -rank)[-rank]
    if ordinary > 0:
        is_outlier = distances > _OUTLIER_FACTOR * ordinary
        if is_outlier.any():
            where = table.describe(column, is_outlier)
            logger.warning(f"{where}: far from all the others; is it a mistake?{remark}")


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
    """Return a column as numbers, with NaN for gaps. A column of Y/N or of T/F gives 1 and 0."""
    values, is_word = table.parse(column)
    if is_word.any() and np.isnan(values).all():
        letters = np.asarray(pc.ascii_lower(table.text(column)))
        for yes, no in ("yn", "tf"):
            if np.isin(letters[is_word], [yes, no]).all():
                return np.where(is_word, letters == yes, np.nan)
    return table.numbers(column, missing=True, advice=" (--success names the words that count)")


def _check_means(table: Table, column: str, rewards: Floats, model: Any, counts: Floats) -> None:
    """Refuse, or warn of, rewards that should be means but look like totals."""
    totals = rewards > 1
    if totals.any() and not (rewards % 1).any():
        rule = "beside a weight the reward is a mean, not a total: for a count, use --out-of"
        if model in (None, "network", "logistic") or isinstance(model, Logistic):
            table.refuse(column, totals, f"{rule}, or choose another --model if these are means")
        logger.warning(f"{table.describe(column, totals)}; {rule}")
    mean = np.average(rewards, weights=counts)
    logger.info(f"each reward is read as a mean, not a total: {mean:.4g} a decision overall")


def _are_rates(means: Floats, counts: Floats) -> bool:
    """Return whether each mean is a whole number over its count, allowing for rounding."""
    nearest = np.round(means * counts) / counts
    # Find the number of decimals, from 2 to 6, to which the means were rounded.
    digits = next(
        (n for n in range(2, 6) if np.allclose(means, means.round(n), rtol=0, atol=1e-12)), 6
    )
    return bool(means.min() >= 0 and (np.abs(means - nearest) <= 10.0**-digits).all())


def _family(rewards: Floats, are_means: bool) -> tuple[str, str]:
    """Return the name of the family that suits the rewards, and the reason."""
    if np.isin(rewards, (0, 1)).all():
        return "logistic", "every reward is 0 or 1"
    is_whole = rewards.min() >= 0 and (rewards == np.round(rewards)).all()
    if is_whole and rewards.min() >= 1 and rewards.max() <= 10:
        return "linear", "the rewards look like ratings"
    # A Poisson count's variance equals its mean. Differences between rows raise that ratio, but
    # amounts such as cents have a far higher one.
    are_counts = is_whole and 0.5 <= rewards.var() / rewards.mean() <= 10
    # Orders are mostly 0, and may include a few refunds.
    are_orders = np.mean(rewards == 0) > 0.5 and (rewards > 0).sum() > 2 * (rewards < 0).sum()
    # Revenue does not suit means, which hide how many visitors ordered. Counts can be mostly 0
    # too, but then some of them are 1.
    if are_orders and not are_means and not (are_counts and (rewards == 1).any()):
        return "revenue", "most rewards are 0, and the others amounts"
    if are_counts:
        return "poisson", "the rewards look like counts"
    if is_whole:
        return "linear", "the rewards are whole numbers that do not spread as counts do"
    return "linear", "some rewards are negative or fractional"
