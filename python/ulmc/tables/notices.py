"""Telling the user what was done with a table, and how far the work has got."""

import logging
import sys
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("ulmc")

CHUNK_ROWS = 4096
QUIET_SECONDS = 0.5  # before a progress bar appears


def progress(description: str, total: int, unit: str = " rows") -> Any:
    """Return a progress bar, which appears only if the work is slow and INFO is being logged."""
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=True,
        delay=QUIET_SECONDS,
        mininterval=0.2 if sys.stderr.isatty() else 2,
        disable=not logger.isEnabledFor(logging.INFO),
    )


def chunks(rows: int, description: str, size: int = CHUNK_ROWS) -> Iterator[slice]:
    """Yield slices that cover `rows` rows, with a progress bar."""
    with progress(description, rows) as bar:
        for start in range(0, rows, size):
            yield slice(start, start + size)
            bar.update(min(size, rows - start))


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
