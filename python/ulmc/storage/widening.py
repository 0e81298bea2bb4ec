"""A regression's saved arrays, with more dense features after its own. They were 0 in every row."""

import re

import numpy as np

from ulmc.support.checks import Floats

# Upkeep that is under way, and what it has cached, is simply done again.
_DROPPED = re.compile(r".*(upkeep\.(refit|probe)|epoch\.gaussian|fit\.importance)\..*")
# Tables, by how many numbers follow the features in a row.
_TABLES = {"data.rows.values": 2, "first_rows.values": 3, "scales.sample.values": 1}


def widened(
    arrays: dict[str, Floats], blank: dict[str, Floats], features: int, more: int
) -> dict[str, Floats]:
    """`blank` has the arrays of the same policy with `more` features, before it has any rows.

    The new features are independent of the others, so their part of a vector or of a triangle is
    the blank one's.
    """
    found = {}
    for name, values in arrays.items():
        model = re.match(r"(amount\.|refund\.)?", name)[0]  # type: ignore[index]
        table = next((ending for ending in _TABLES if name.endswith(ending)), None)
        like = blank.get(name.replace("data.folded.", "fit.total."), values)
        if _DROPPED.fullmatch(name):
            continue
        if table is not None:
            # These rows are as they were passed, and the others have the intercept's 1 too.
            own = features if "first" in table else len(arrays[f"{model}pooled.origin"])
            rows = values.reshape(-1, own + _TABLES[table])
            found[name] = np.insert(rows, [own] * more, 0, axis=1).ravel()
        elif name.endswith("sparse.rows"):
            found[name] = _sparse_rows(values, features, more)
        elif name.endswith("next_adaptation"):  # so that the new features get their priors soon
            found[name] = np.zeros(1)
        elif name.startswith("random.") or len(like) <= len(values):
            found[name] = values
        elif ".scales." in name:  # the reward's column is the last
            found[name] = np.concatenate([values[:-1], like[len(values) - 1 : -1], values[-1:]])
        else:
            found[name] = np.concatenate([values, like[len(values) :]])
    return found


def _sparse_rows(values: Floats, features: int, more: int) -> Floats:
    """A row is six numbers, of which the last counts its entries; its dense features; and four
    numbers for each entry.
    """
    ends, start = [], 0
    while start < len(values):
        ends.append(start + 6 + features)
        start = ends[-1] + 4 * int(values[start + 5])
    return np.insert(values, np.repeat(ends, more).astype(int), 0)
