"""Data frames of any library, as columns of raw values."""

from collections.abc import Container
from functools import cache
from typing import Any

from ulmc.features.spelling import is_missing, level_key, refuse_repeats

_FEW_COLUMNS = 16


def is_frame(given: object) -> bool:
    if not hasattr(given, "columns"):
        return False
    # The general test alone would take a tenth of a round, and its import a thousand rounds.
    kind = type(given)
    if kind.__name__ == "DataFrame" and kind.__module__.partition(".")[0] in ("pandas", "polars"):
        return True
    from narwhals import dependencies as known

    return known.is_into_dataframe(given)


def columns_of(frame: Any) -> dict[Any, Any]:
    """Return each column as an array of numbers, or as a list of anything else."""
    import narwhals as nw

    # Only pandas allows repeated names. Refuse them before narwhals does, in its different words.
    if hasattr(frame, "iloc"):
        refuse_repeats(list(frame.columns))
    return {series.name: _values(series) for series in nw.from_native(frame).iter_columns()}


def only_row(frame: Any, name: str, numeric: Container[Any] = ()) -> dict[Any, Any]:
    """Return a frame of one row as a dict. `name` is for the error message.

    The `numeric` keys read a number alike whether or not its column is categorical.
    """
    if len(frame) != 1:
        raise ValueError(f"{name} must be one row, not {len(frame)}")
    # pandas and polars give a row many times faster than narwhals gives its columns.
    # The type is asked, since a pandas frame is slow to say that it lacks an attribute.
    if hasattr(type(frame), "iter_rows"):
        return dict(frame.rows(named=True)[0])
    if not hasattr(type(frame), "iloc"):
        return {key: values[0] for key, values in columns_of(frame).items()}
    refuse_repeats(names := frame.columns.tolist())
    # Converting a column of text takes five times as long as picking its cell. A wide frame is
    # mostly numbers, which are converted all at once.
    if len(names) <= _FEW_COLUMNS:
        cells = frame.iat
        row = {key: cells[0, place] for place, key in enumerate(names)}
    else:
        row = dict(zip(names, frame.to_numpy(object)[0], strict=True))
    # Asking for the types takes longer than all the rest.
    if not all(type(cell) is str or key in numeric for key, cell in row.items()):
        for key, kind in zip(names, frame.dtypes.tolist(), strict=True):
            if kind.type.__name__ == "CategoricalDtypeType":  # as an Arrow dictionary's is too
                row[key] = _as_level(row[key])
    return row


def _values(series: Any) -> Any:
    import narwhals as nw

    kind = series.dtype
    # An array would turn whole numbers with gaps into floats, and long ids would lose digits.
    is_whole = (kind.is_integer() or kind == nw.Boolean) and not series.null_count()
    if is_whole or kind.is_float():
        return series.to_numpy()
    if kind in (nw.Categorical, nw.Enum):
        return list(map(cache(_as_level), series.to_list()))
    return series.to_list()


def _as_level(value: Any) -> str | None:
    """Return a categorical value as text, so that it is a level even if it is a number."""
    if is_missing(value):
        return None
    return value if isinstance(value, str) else level_key(value)
