"""A fingerprint of the batches that a policy has learned, by which a log can be recognised.

Saved policies hold these hashes, so the functions must never change.
"""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ulmc.features.rows import Beside, Rows, SparseRows, dense_part
from ulmc.support.checks import Floats

Hashes: TypeAlias = NDArray[np.uint64]

BATCHES = "batches"  # the fingerprint's key in a policy's notes
FEWEST_ROWS = 16  # A smaller batch leaves no fingerprint, which would take longer than learning it.
_SAMPLE_SIZE = 256  # It counts the rows that have the lowest so many hashes.


class RowHashes(NamedTuple):
    """Two hashes of each row."""

    whole: Hashes
    dense: Hashes  # omits the sparse features, as the fingerprints in files of format 1 do


def hashes_of(arms: Hashes, rewards: Floats, rows: Rows | Beside) -> RowHashes:
    """Hash each row's arm, reward and features, rounded to survive being written as text."""
    if isinstance(rows, Beside):
        found = hashes_of(arms, rewards, rows.rows)
        return found if rows.context is None else hashes_of(found.whole, rewards, rows.context)
    numbers = _bits(np.column_stack([rewards, dense_part(rows)]))
    row_sums = mix(arms) + numbers @ _multipliers(numbers.shape[1])
    dense = mix(row_sums)
    if not isinstance(rows, SparseRows) or not len(rows.ids):
        return RowHashes(dense, dense)
    entries = mix(mix(rows.ids.astype(np.uint64)) + _bits(rows.values))
    sums = np.concatenate([np.zeros(1, np.uint64), entries.cumsum()])
    return RowHashes(mix(row_sums + np.diff(sums[rows.starts])), dense)


def extended(fingerprint: dict[str, Any] | None, hashes: Hashes) -> dict[str, Any]:
    """Return the fingerprint with one more batch. It does not depend on how rows are batched."""
    old = fingerprint or {"rows": 0, "sum": 0, "ordered_sum": 0, "sample": [], "counts": []}
    new = old | {
        "rows": old["rows"] + len(hashes),
        "sum": (old["sum"] + int(hashes.sum())) % 2**64,
        "ordered_sum": (old["ordered_sum"] + ordered_sum(hashes, old["rows"])) % 2**64,
    }
    if len(old["sample"]) == _SAMPLE_SIZE:
        hashes = hashes[hashes <= np.uint64(old["sample"][-1])]
    if len(hashes):
        distinct, counts = np.unique(hashes, return_counts=True)
        sample = Counter(dict(zip(old["sample"], old["counts"], strict=True)))
        sample.update(dict(zip(distinct[:_SAMPLE_SIZE].tolist(), counts.tolist(), strict=False)))
        new["sample"] = sorted(sample)[:_SAMPLE_SIZE]
        new["counts"] = [sample[each] for each in new["sample"]]
    return new


def ordered_sum(hashes: Hashes, start: int = 0) -> int:
    return int(mix(hashes ^ np.arange(start, start + len(hashes), dtype=np.uint64)).sum())


def mix(values: Hashes) -> Hashes:
    """The output function of SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


@lru_cache(8)
def _multipliers(width: int) -> Hashes:
    return mix(np.arange(width, dtype=np.uint64)) | np.uint64(1)


def _bits(values: Floats) -> NDArray[np.uint32]:
    """Return the values' bits as float32. Adding 0.0 turns -0.0 into 0.0."""
    return np.asarray(values.clip(-1e38, 1e38) + 0.0, np.float32).view(np.uint32)
