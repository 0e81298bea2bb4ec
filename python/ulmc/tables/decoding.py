"""From a file's bytes to its text."""

import io
import re
from collections import deque

from bs4.dammit import UnicodeDammit
from xopen import xopen

from ulmc.tables.notices import logger

_PIECE = 2**21  # characters
_LINE_END = re.compile(r"\r\n?|\n|\Z")


def decompressed(data: bytes, name: str) -> bytes:
    try:
        with xopen(io.BytesIO(data), "rb", threads=0) as file:
            return bytes(file.read())
    except MemoryError:
        raise
    except Exception as error:  # each codec has an error class of its own
        raise ValueError(f"{name} is a damaged gzip or other compressed file: {error}") from None


def decoded(data: bytes, name: str) -> str:
    # Without a mark, UTF-16 is also valid UTF-8. Its zero bytes give it away.
    halves = {"utf-16le": data[1:64:2], "utf-16be": data[:64:2]}
    unmarked = [encoding for encoding, high in halves.items() if 2 * high.count(0) > len(high)]
    found = UnicodeDammit(data, user_encodings=[*unmarked, "utf-8", "windows-1252"])
    text, encoding = found.unicode_markup or "", found.original_encoding
    marked = found.detector.sniffed_encoding
    expected = [marked] if marked not in (None, "utf-8") else unmarked or ["utf-8", "windows-1252"]
    if re.search("[\x01-\x08]", text[:64]):
        raise ValueError(f"{name} is not a table: it is not text, Parquet or a workbook")
    if text and (encoding not in expected or found.contains_replacement_characters):
        raise ValueError(f"{name} is damaged or in an unknown encoding: save it as UTF-8")
    if text and encoding not in (marked, "utf-8"):
        logger.warning(f"{name} is not UTF-8, so it was read as {str(encoding).title()}")
    return text


def in_pieces(text: str) -> deque[str]:
    """Return the text in pieces of whole lines, which can be freed one at a time."""
    pieces: deque[str] = deque()
    start = 0
    while start < len(text):
        end = next(_LINE_END.finditer(text, start + _PIECE)).end()
        # Fixed-width exports pad with NUL, and joined files keep their marks.
        if piece := text[start:end].replace("\0", "").replace("\ufeff", ""):
            pieces.append(piece)
        start = end
    return pieces
