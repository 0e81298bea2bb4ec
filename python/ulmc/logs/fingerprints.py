"""Recognising the logs that a policy has learned from, without keeping their rows.

Equal rows prove little: separate logs share many when the features take few values. So a log is
recognised if it is the learned one reordered or extended, or if it has far more of the rows that
were learned just once than a fresh log would. policies/learned.py has the hashes.
"""

import math
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ulmc.features.encoding import Encoding
from ulmc.features.rows import Beside, Rows
from ulmc.logs.log import Log, arms_of
from ulmc.policies.base import engine_of
from ulmc.policies.learned import BATCHES, Hashes, RowHashes, hashes_of, ordered_sum
from ulmc.policies.loading import Policy
from ulmc.tables.notices import CHUNK_ROWS

_SAMPLE_SIZE = 512  # A fingerprint keeps this many hashes of the rows that occur once.
_FEWEST_ROWS = 100  # Fewer learned rows may equal a log's first ones by chance.


def row_hashes(log: Log) -> RowHashes:
    """Hash each row's arm, reward and context."""
    contexts = log.inputs.contexts
    # An encoding that has learned nothing numbers a level or a token by its spelling alone.
    blank = Encoding(contexts.encoding.first_columns)
    contexts = contexts.with_encoding(blank)
    codes = {arm: zlib.crc32(str(arm).encode()) for arm in set(log.arms)}
    hashes = RowHashes(*np.empty((2, len(log.arms)), np.uint64))
    for start in range(0, len(log.arms), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        arms = np.fromiter(map(codes.get, log.arms[rows]), np.uint64)
        hashes.whole[rows], hashes.dense[rows] = hashes_of(
            arms, log.rewards[rows], contexts.encoded(rows)
        )
    return hashes


def remember(policy: Policy, rows: RowHashes) -> bool:
    """Store the rows' fingerprint in the policy, and return whether it had learned them before."""
    hashes = rows.whole
    is_repeat = has_learned(policy, rows)
    distinct, counts = np.unique(hashes, return_counts=True)
    once = distinct[counts == 1]
    fingerprint = {
        "whole": True,
        "rows": len(hashes),
        "sum": int(hashes.sum()),
        "ordered_sum": ordered_sum(hashes),
        "once": len(once),
        "twice": int((counts == 2).sum()),
        "sample": once[:_SAMPLE_SIZE].tolist(),
    }
    engine_of(policy).notes.setdefault("logs", []).append(fingerprint)
    return is_repeat


def has_learned(policy: Policy, rows: RowHashes) -> bool:
    """Return whether these rows include some that `fit` taught the policy."""
    return any(
        _matches(rows.whole if fingerprint.get("whole") else rows.dense, fingerprint)
        for fingerprint in engine_of(policy).notes.get("logs", [])
    )


def has_learned_batches(policy: Policy, log: Log) -> bool:
    """Return whether a log includes rows that `update_many` taught the policy."""
    fingerprint = engine_of(policy).notes.get(BATCHES)
    if fingerprint is None or fingerprint["rows"] < _FEWEST_ROWS:
        return False
    hashes = np.concatenate([*_as_learned(policy, log)])
    counts = np.array(fingerprint["counts"])
    sample = np.array(fingerprint["sample"], np.uint64)[counts == 1]
    found = {"sample": sample, "once": len(sample), "twice": int((counts == 2).sum())}
    # A policy's rare choices may be common in a fresh log. So only the log's single rows are
    # matched: whatever a row's rate, its chance of coming just once is at most 1/e.
    distinct, repeats = np.unique(hashes, return_counts=True)
    return _matches(hashes, fingerprint | found, distinct[repeats == 1], 1 / math.e)


def _as_learned(policy: Policy, log: Log) -> Iterator[Hashes]:
    """Yield the hashes that the policy's engine would make of the rows."""
    contexts, items, candidates = log.inputs
    encoding = engine_of(policy).context_features.encoding
    positions = pd.Index(arms_of(policy, items), dtype=object).get_indexer(log.arms)
    for start in range(0, len(positions), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        arms = positions[rows]
        features: Rows | Beside = contexts.encoded(rows)
        if encoding and encoding.is_unnamed:  # A wide array is read as one sparse vector.
            features = encoding.rows({None: list(contexts[rows])}, len(arms))
        if candidates:
            features = Beside(
                candidates.encoded(arms), features if engine_of(policy).is_crossed else None
            )
            arms = np.zeros_like(arms)
        yield hashes_of(arms.astype(np.uint64), log.rewards[rows], features).whole


def _matches(
    hashes: Hashes, fingerprint: dict[str, Any], among: Hashes | None = None, most: float = 1.0
) -> bool:
    """Return whether the rows are the learned log reordered, extend it, or overlap it.

    The sample is looked for `among` these hashes, or all. Each is there by a chance up to `most`.
    """
    if int(hashes.sum()) == fingerprint["sum"]:
        return True
    if ordered_sum(hashes[: fingerprint["rows"]]) == fingerprint["ordered_sum"]:
        return True
    sample = np.array(fingerprint["sample"], dtype=np.uint64)
    if not sample.size:
        return False
    found = np.isin(sample, hashes if among is None else among).sum()
    # By Good-Turing, a row seen once in n recurs at the rate 2 * twice / (once * n). Upper bounds
    # are taken, on `twice` and then on the matches, so that a fresh log does not match by chance.
    twice = (math.sqrt(fingerprint["twice"]) + 2) ** 2
    chance = -math.expm1(-2 * twice / fingerprint["once"] * len(hashes) / fingerprint["rows"])
    chance = min(chance, most)
    expected = sample.size * chance
    return bool(found > expected + 4 * math.sqrt(expected * (1 - chance)) + 2)
