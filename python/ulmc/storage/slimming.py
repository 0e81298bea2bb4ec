"""A policy without its stored rows, for workers that only decide."""

import re

import numpy as np

from ulmc.support.checks import Floats

# Numbers of rows that stay. Few rows are where the Gaussian part alone is furthest out.
_KEPT = 2**16
# Revenue has a second regression, of its amounts, and so has each limit.
_ARM = r"((?:limits\.\d+\.)?(?:amount\.)?arms\.\d+\.)"
_OF_ROWS = ("data.offsets.", "fit.importance.", "upkeep.refit.", "upkeep.probe.", "epoch.gaussian.")


def without_rows(arrays: dict[str, Floats]) -> dict[str, Floats]:
    """Return a policy's arrays with its largest regressions' rows folded, as by `max_history`."""
    sizes = sorted(
        (values.size, found[1])
        for name, values in arrays.items()
        if (found := re.fullmatch(_ARM + r"data\.rows\.values", name))
    )
    totals = np.cumsum([size for size, _ in sizes])
    folded = {arm for (_, arm), total in zip(sizes, totals, strict=True) if total > _KEPT}

    def stays(name: str) -> bool:
        part = re.match(_ARM + r"(.*)", name)
        return not (part and part[1] in folded and part[2].startswith(_OF_ROWS))

    slim = {name: values for name, values in arrays.items() if stays(name)}
    for arm in folded:
        end = slim[f"{arm}fit.sites.first"] + slim[f"{arm}fit.sites.values"].size // 2
        slim[f"{arm}epoch.end"] = end
        for table in ("data.rows", "fit.sites"):
            slim[f"{arm}{table}.first"], slim[f"{arm}{table}.values"] = end, np.empty(0)
        for part in ("hessian", "linear", "pearson"):
            slim[f"{arm}data.folded.{part}"] = slim.get(f"{arm}fit.total.{part}", np.zeros(1))
        slim[f"{arm}fit.stiffness"] = slim[f"{arm}fit.noise"] = np.zeros(1)
    for name in slim:
        if re.fullmatch(r".*sparse\.(rows|drifts)|network\.rows\.\d+\.sums", name):
            slim[name] = np.empty(0)
    return slim
