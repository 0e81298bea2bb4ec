"""From a file's bytes to its text."""

import io
import re

from bs4.dammit import UnicodeDammit
from xopen import xopen

from ulmc.tables.notices import logger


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
        title = "Windows-1252" if encoding == "windows-1252" else str(encoding).upper()
        logger.warning(f"{name} is not UTF-8, so it was read as {title}")
    # Fixed-width exports pad with NUL, and joined files keep their marks.
    return text.replace("\0", "").replace("\ufeff", "")
