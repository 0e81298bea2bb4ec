"""Validation of arguments, with errors that name the argument and the cause."""

import math
import numbers
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Label: TypeAlias = str | int | float

# The largest magnitude of any input. The core multiplies up to six inputs, and that stays finite.
LARGEST = 1e50

_ALWAYS_FITS = 2**28  # bytes
_CGROUP = "/sys/fs/cgroup"
# The files that hold a CPU quota and its period, in version 2 of cgroups and in version 1.
_QUOTA_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]
_FLOAT64 = np.dtype(np.float64)
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 divided by the golden ratio


def number(name: str, value: Any, *, low: float = -LARGEST, high: float = LARGEST) -> float:
    """Return `value` as a float in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    # An int is compared as it is, since a huge one would overflow a float. NaN fails the test.
    if not low <= (value if isinstance(value, int) else float(value)) <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {value}")
    return float(value)


def amount_or_flag(name: str, value: Any) -> float:
    """Return an `amount`, where True is 1 and False is 0."""
    return amount(name, int(value) if isinstance(value, bool | np.bool_) else value)


def amount(name: str, value: Any) -> float:
    """Return a finite number, such as a price held as a Decimal, as a float."""
    # Decimal is registered as a Number, but not as a Complex or a Real.
    is_decimal = isinstance(value, numbers.Number) and not isinstance(value, numbers.Complex)
    return number(name, float(cast(Any, value)) if is_decimal else value)


def positive(name: str, value: Any) -> float:
    """Return `value` as a positive float whose square neither overflows nor vanishes."""
    if isinstance(value, numbers.Real) and not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return number(name, value, low=1 / LARGEST)


def count(name: str, value: Any, *, low: int = 1, high: int = 2**53) -> int:
    """Return `value` as an int in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}, not {value}")
    if int(value) > high:
        raise ValueError(f"{name} must be at most {high}, not {value}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """Return `value` as a bool, refusing what is merely truthy."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, options: Iterable[Any]) -> None:
    """Refuse a value that is not one of `options`."""
    options = list(options)
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def floats(name: str, value: Any) -> Floats:
    """Return `value` as an aligned, C-ordered float64 array, copied only if it has to be."""
    if type(value) is np.ndarray and value.dtype == _FLOAT64 and value.flags.carray:
        return value
    try:
        if hasattr(value, "toarray"):
            raise ValueError("it is sparse; pass its .toarray()")
        array = np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise ValueError(f"it holds {array.dtype}")
        if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.any(value.mask):
            raise ValueError("it holds masked values")
        if array.size * 8 > 2**30:  # Only a result of over 1 GiB is worth the check.
            fits_in_memory(name, array.size * 8)
        return array.astype(np.float64, order="C", copy=not array.flags.aligned)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def finite(name: str, value: Any, *, ndim: int | tuple[int, ...]) -> Floats:
    """Return `value` as `floats` does, with `ndim` dimensions and no NaN or huge entry."""
    array = floats(name, value)
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if array.ndim not in allowed:
        wanted = " or ".join(map(str, allowed))
        raise ValueError(f"{name} must have {wanted} dimension(s), but has shape {array.shape}")
    if np.vdot(array, array) <= LARGEST:  # This quick test passes nearly every array.
        return array
    # The comparisons are negated so that NaN fails them too.
    if not (array.min() >= -LARGEST and array.max() <= LARGEST):
        where = tuple(np.argwhere(~(np.abs(array) <= LARGEST))[0])
        place = f" in row {where[0]}" if where else ""
        found = "NaN" if np.isnan(array[where]) else f"{array[where]:g}"
        raise ValueError(
            f"{name} holds {found}{place}; values must be finite and at most {LARGEST:g} in size"
        )
    return array


def label(value: Any) -> Label:
    """Return an arm's label as a plain str, int or float."""
    if isinstance(value, str):
        return str.__str__(value) if type(value) is not np.str_ else str(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, float | np.floating):
        if not math.isfinite(value):
            raise ValueError(f"an arm's label must be finite, not {value}")
        return float(value)
    raise TypeError(f"an arm's label must be a str, an int or a float, not {value!r}")


def labels(arms: Any) -> tuple[Label, ...]:
    """Return the labels that `arms`, a count or a sequence, stands for."""
    if isinstance(arms, numbers.Integral):
        return tuple(range(count("arms", arms, high=10**7)))
    if isinstance(arms, str | bytes | set | frozenset) or not isinstance(arms, Iterable):
        raise TypeError(f"arms must be a count or a sequence of labels, not {arms!r}")
    found = tuple(map(label, arms))
    if not found:
        raise ValueError("arms is empty: a policy needs at least one arm")
    if len(set(found)) < len(found):
        repeated = next(arm for index, arm in enumerate(found) if arm in found[:index])
        raise ValueError(f"arm {repeated!r} is listed twice")
    return found


def distinct(arms: Iterable[Label]) -> list[Label]:
    """Return each label once, in an order that does not depend on the order given."""
    return sorted(set(arms), key=lambda arm: (isinstance(arm, str), arm))


def numbered(arms: list[Label]) -> tuple[tuple[Label, ...], NDArray[np.intp]]:
    """Return the `distinct` labels, and each entry's position among them."""
    positions = {arm: position for position, arm in enumerate(distinct(arms))}
    return tuple(positions), np.array([positions[arm] for arm in arms])


def seed(value: Any) -> int:
    """Return a 64-bit seed: the one given, or a fresh one for None."""
    if value is None:
        return int.from_bytes(os.urandom(8))
    whole = count("seed", value, low=0, high=2**128 - 1)
    # The high 64 bits are hashed into the low ones, so a seed below 2**64 stays as it is.
    high_bits = whole >> 64
    return (whole ^ (high_bits * _HASH_MULTIPLIER)) % 2**64


def usable_cores() -> int:
    """Return the number of cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        # Without a quota, a file is absent, or starts with "max" or -1.
        with suppress(OSError, ValueError):
            text = " ".join(Path(_CGROUP, name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def fits_in_memory(what: str, size: float) -> None:
    """Raise ValueError if `size` bytes are more than the machine's physical memory."""
    if size < _ALWAYS_FITS:
        return
    import psutil  # lazily, since most programs never get here

    available = psutil.virtual_memory().total
    if size > available:
        raise ValueError(
            f"{what} would need {size / 2**30:,.1f} GiB of memory, "
            f"and this machine has {available / 2**30:,.1f} GiB"
        )
