"""Recognising the logs that a policy has learned from, without keeping their rows.

Equal rows prove little: separate logs share many when the features take few values. So a log is
recognised if it is the learned one reordered or extended, or if it has far more of the rows that
were learned just once than a fresh log would. Saved policies hold these hashes, so the functions
must never change.
"""

import math
import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ulmc.logs.log import Log
from ulmc.policies.tabular import Tabular
from ulmc.policies.thompson import ThompsonSampling
from ulmc.tables.notices import CHUNK_ROWS

Hashes: TypeAlias = NDArray[np.uint64]

_SAMPLE = 512


def row_hashes(log: Log) -> Hashes:
    """Hash each row's arm, reward and features, rounded to survive being written as text."""
    codes = {arm: zlib.crc32(str(arm).encode()) for arm in set(log.arms)}
    hashes = _mix(np.array([codes[arm] for arm in log.arms], dtype=np.uint64))
    multipliers = _mix(np.arange(log.contexts.encoding.width + 1, dtype=np.uint64)) | np.uint64(1)
    for start in range(0, len(hashes), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        values = np.column_stack([log.rewards[rows], log.contexts[rows]]).clip(-1e38, 1e38)
        hashes[rows] += (values + 0.0).astype(np.float32).view(np.uint32) @ multipliers
    return _mix(hashes)


def remember(policy: ThompsonSampling, hashes: Hashes) -> None:
    """Note in the policy that it has learned these rows."""
    distinct, counts = np.unique(hashes, return_counts=True)
    once = distinct[counts == 1]
    fingerprint = {
        "rows": len(hashes),
        "sum": int(hashes.sum()),
        "ordered_sum": _ordered_sum(hashes),
        "once": len(once),
        "twice": int((counts == 2).sum()),
        "sample": once[:_SAMPLE].tolist(),
    }
    Tabular(policy).notes.setdefault("logs", []).append(fingerprint)


def has_learned(policy: ThompsonSampling, hashes: Hashes) -> bool:
    """Return whether these rows include some that `fit` taught the policy."""
    ordered = np.sort(hashes)
    return any(
        int(hashes.sum()) == fingerprint["sum"]
        or _ordered_sum(hashes[: fingerprint["rows"]]) == fingerprint["ordered_sum"]
        or _shares_rows(ordered, fingerprint)
        for fingerprint in Tabular(policy).notes.get("logs", [])
    )


def _ordered_sum(hashes: Hashes) -> int:
    return int(_mix(hashes ^ np.arange(len(hashes), dtype=np.uint64)).sum())


def _shares_rows(ordered: Hashes, fingerprint: dict[str, Any]) -> bool:
    sample = np.array(fingerprint["sample"], dtype=np.uint64)
    if not sample.size:
        return False
    found = (ordered[np.searchsorted(ordered, sample) % len(ordered)] == sample).sum()
    # Good and Turing: a row seen once in n recurs at the rate 2 * twice / (once * n). This takes
    # a high bound on `twice`, and then on the matches, so that chance does not refuse a log.
    twice = (math.sqrt(fingerprint["twice"]) + 2) ** 2
    chance = -math.expm1(-2 * twice / fingerprint["once"] * len(ordered) / fingerprint["rows"])
    expected = sample.size * chance
    return bool(found > expected + 4 * math.sqrt(expected * (1 - chance)) + 2)


def _mix(values: Hashes) -> Hashes:
    """The output function of SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
