"""Reading delimited text as people save it, keeping each row's line number."""

import codecs
import csv
import gzip
import io
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ulmc.features.spelling import fold_name
from ulmc.tables.notices import CHUNK_ROWS, counted, logger, progress

# In a table of one column all of these tie and the first wins, which keeps 1,5 in one cell.
_SEPARATORS = ";,\t|"
_BLANK = _SEPARATORS + ' "\r\n'
_HEAD_LINES = 100
# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Delimited:
    """The cells of a file as trimmed text, a pyarrow array for each column."""

    names: list[str]
    columns: list[Any]
    lines: Sequence[int]
    header_line: int
    separator: str


def read_delimited(file: BinaryIO, name: str, wanted: Sequence[str]) -> Delimited:
    """Read a seekable file, gzipped or not. The column names in `wanted` help find the header."""
    zipped = file.read(2) == b"\x1f\x8b"
    size = file.seek(0, io.SEEK_END)

    def decoded(encoding: str | None) -> Iterator[str]:
        file.seek(0)
        stream: Any = gzip.GzipFile(fileobj=file) if zipped else file
        text = io.TextIOWrapper(stream, encoding or _encoding(stream, name), newline="")
        try:
            with progress("Reading", size, "B") as bar:
                while block := text.readlines(2**20):
                    # Fixed-width exports pad with NUL, and joined files keep their marks.
                    yield from (line.replace("\0", "").lstrip("\ufeff") for line in block)
                    bar.update(file.tell() - bar.n)
        finally:
            # Otherwise the wrapper closes the file, which a second attempt needs.
            with suppress(ValueError):
                text.detach()

    try:
        try:
            return _parse(decoded(None), name, wanted)
        except UnicodeDecodeError as error:
            if error.encoding != "utf-8":
                raise
        table = _parse(decoded("cp1252"), name, wanted)
    except UnicodeDecodeError:
        raise ValueError(f"{name} is damaged or in an unknown encoding: save it as UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file: {error}") from None
    logger.warning(f"{name} is not UTF-8, so it was read as Windows-1252")
    return table


def _encoding(stream: BinaryIO, name: str) -> str:
    start = stream.read(64)
    stream.seek(0)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{name} is a workbook or a zip archive: save the table as CSV")
    for encoding, marks in _BYTE_ORDER_MARKS.items():
        if start.startswith(marks):
            return encoding
    for encoding, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if 2 * high_bytes.count(0) > len(high_bytes):
            return encoding
    if re.search(rb"[\x01-\x08]", start):
        raise ValueError(f"{name} is not a CSV, TSV or Parquet file")
    return "utf-8"


def _parse(text: Iterator[str], name: str, wanted: Sequence[str]) -> Delimited:
    head = list(islice(text, _HEAD_LINES))
    if not any(line.strip(_BLANK) for line in head):
        extent = f" in its first {_HEAD_LINES} lines" if len(head) == _HEAD_LINES else ""
        raise ValueError(f"{name} is empty{extent}")
    separator, above = _find_header(head, wanted)
    if title := next(filter(None, (line.strip(_BLANK) for line in head[:above])), None):
        logger.warning(f"skipped {counted(above, 'line')} above the header, from {title!r:.60}")
    records = _records(chain(head[above:], text), separator, name, above + 1)
    header_line, header = next(records)
    names = [cell.strip() for cell in header]
    if not any(names):
        raise ValueError(f"{name}, line {header_line}: the header has no names")
    while not names[-1]:
        names.pop()

    lines = array("q")
    parts: list[list[Any]] = [[] for _ in names]
    rows = _data_rows(records, header, len(names), name, lines)
    while chunk := list(islice(rows, CHUNK_ROWS)):
        for part, cells in zip(parts, zip(*chunk, strict=True), strict=True):
            part.append(pc.utf8_trim_whitespace(pa.array(cells, pa.string())))
    columns = [pa.chunked_array(part, pa.string()) for part in parts]
    if _ends_with_totals(columns):
        logger.warning(f"skipped the row of totals on line {lines.pop()}")
        columns = [column[:-1] for column in columns]
    names = [cell or f"column {index + 1}" for index, cell in enumerate(names)]
    return Delimited(names, columns, lines, header_line, separator)


def _find_header(head: list[str], wanted: Sequence[str]) -> tuple[str, int]:
    """Return the separator and the number of lines above the header.

    The header is the first row with the most wanted names, then with a width that most rows
    share, then with the most words.
    """
    keys = set(map(fold_name, wanted))
    best, found = (-1, False, 0), (",", 0)
    for separator in _SEPARATORS:
        rows: dict[int, list[str]] = {}
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        start = 0
        with suppress(csv.Error):
            for row in reader:
                if "".join(row).strip():
                    rows[start] = row
                start = reader.line_num
        widths = Counter(map(len, rows.values()))
        for start, row in rows.items():
            # The name of a data frame's index, which comes first, is often empty.
            words = sum(any(map(str.isalpha, cell)) for cell in row[1:])
            usual = 2 * widths[len(row)] > len(rows) and words > 0
            score = (len(keys.intersection(map(fold_name, row))), usual, words)
            if score > best:
                best, found = score, (separator, start)
    return found


def _records(
    text: Iterator[str], separator: str, name: str, first: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's cells, after the number of the line on which it starts."""
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for row in reader:
            yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{name}, line {line}: check the quotation marks ({error})") from None


def _data_rows(
    records: Iterator[tuple[int, list[str]]], header: list[str], width: int, name: str, lines: Any
) -> Iterator[list[str]]:
    """Yield the rows that hold data, each of `width` cells, and note their `lines`."""
    skipped: dict[str, list[int]] = {"empty row": [], "repeated header": []}
    for line, row in records:
        if not "".join(row).strip():
            skipped["empty row"].append(line)
        elif row == header:
            skipped["repeated header"].append(line)
        elif len(row) < width or "".join(row[width:]).strip():
            raise ValueError(
                f"{name}, line {line} has {counted(len(row), 'cell')} but the header has {width}: "
                f"{row!r:.100}"
            )
        else:
            lines.append(line)
            yield row[:width]
    for kind, found in skipped.items():
        if found and lines and found[0] < lines[-1]:
            logger.warning(f"skipped {counted(len(found), kind)}, from line {found[0]}")


def _ends_with_totals(columns: list[Any]) -> bool:
    """Return whether the last row starts with a word like "Total" that no other row has there."""
    if len(columns[0]) < 2:
        return False
    column = next((column for column in columns if column[-1].as_py()), columns[0])
    word = column[-1].as_py()
    return bool(_TOTAL.fullmatch(word)) and pc.index(column, word).as_py() == len(column) - 1
