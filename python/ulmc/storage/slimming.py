"""A policy without its stored rows, for workers that only decide."""

import re

import numpy as np

from ulmc.support.checks import Floats

# The stored rows that stay hold at most this many numbers in all. The arms with the fewest rows
# keep theirs, since the normal approximation is worst for them.
_MOST_KEPT_VALUES = 2**16
# The prefix of an arm's arrays, in the main regression, a limit's, or that of Revenue's amounts.
_ARM = r"((?:limits\.\d+\.)?(?:amount\.)?arms\.\d+\.)"
# An arm's arrays that are dropped with its rows.
_OF_ROWS = ("data.offsets.", "fit.importance.", "upkeep.refit.", "upkeep.probe.", "epoch.gaussian.")


def without_rows(arrays: dict[str, Floats]) -> dict[str, Floats]:
    """Return a policy's arrays with its largest regressions' rows folded, as by `max_history`."""
    sizes = sorted(
        (values.size, found[1])
        for name, values in arrays.items()
        if (found := re.fullmatch(_ARM + r"data\.rows\.values", name))
    )
    totals = np.cumsum([size for size, _ in sizes])
    folded = {
        arm for (_, arm), total in zip(sizes, totals, strict=True) if total > _MOST_KEPT_VALUES
    }

    def stays(name: str) -> bool:
        match = re.match(_ARM + r"(.*)", name)
        if match is None:
            return True
        arm, rest = match.groups()
        return not (arm in folded and rest.startswith(_OF_ROWS))

    slim = {name: values for name, values in arrays.items() if stays(name)}
    for arm in folded:
        # Each table becomes empty, and starts after its last row. A row's site is two numbers.
        end = slim[f"{arm}fit.sites.first"] + slim[f"{arm}fit.sites.values"].size // 2
        slim[f"{arm}epoch.end"] = end
        for table in ("data.rows", "fit.sites"):
            slim[f"{arm}{table}.first"] = end
            slim[f"{arm}{table}.values"] = np.empty(0)
        # Every row is now folded, so the folded sums are the totals.
        for part in ("hessian", "linear", "pearson"):
            slim[f"{arm}data.folded.{part}"] = slim.get(f"{arm}fit.total.{part}", np.zeros(1))
        slim[f"{arm}fit.stiffness"] = np.zeros(1)
        slim[f"{arm}fit.noise"] = np.zeros(1)
    # The stored sparse rows are always dropped, whatever their size.
    for name in slim:
        if re.fullmatch(r".*sparse\.(rows|drifts)|network\.rows\.\d+\.sums", name):
            slim[name] = np.empty(0)
    return slim
