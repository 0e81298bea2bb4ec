"""From a file's bytes to its text."""

import io
import json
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
    """Return a file's text, which must be in a UTF encoding or Windows-1252."""
    unicode = json.detect_encoding(data).removesuffix("-sig")  # UTF-8, UTF-16 or UTF-32
    found = UnicodeDammit(data, user_encodings=[unicode, "windows-1252"])
    text = found.unicode_markup or ""
    if re.search("[\x01-\x08]", text[:64]):  # Control characters mean a binary file.
        raise ValueError(f"{name} is not a table: it is not text, Parquet or a workbook")
    if text and not str(found.original_encoding).startswith(unicode):
        if (unicode, found.original_encoding) != ("utf-8", "windows-1252"):
            raise ValueError(f"{name} is damaged or in an unknown encoding: save it as UTF-8")
        logger.warning(f"{name} is not UTF-8, so it was read as Windows-1252")
    # Fixed-width exports pad with NUL, and concatenated files keep their byte order marks.
    return text.replace("\0", "").replace("\ufeff", "")
