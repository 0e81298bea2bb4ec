"""From a file's bytes to its text."""

import bz2
import codecs
import io
import json
import lzma
import re

from xopen import xopen

from ulmc.tables.notices import logger

# Python's bzip2 and xz readers stop without a word at a later stream that is damaged. So a stream
# with a known text is appended, and they must reach it.
_LAST_TEXT = b"\0the end\0"
_LAST_STREAMS = {b"BZh": bz2.compress(_LAST_TEXT), b"\xfd7z": lzma.compress(_LAST_TEXT, preset=0)}


def decompressed(data: bytes, name: str) -> bytes:
    last_stream = _LAST_STREAMS.get(data[:3], b"")
    try:
        with xopen(io.BytesIO(data + last_stream), "rb", threads=0) as file:
            found = bytes(file.read())
        if last_stream and not found.endswith(_LAST_TEXT):
            raise OSError("a later part of it cannot be read")
        return found.removesuffix(_LAST_TEXT) if last_stream else found
    except MemoryError:
        raise
    except Exception as error:  # each codec has an error class of its own
        raise ValueError(f"{name} is a damaged gzip or other compressed file: {error}") from None


def decoded(data: bytes, name: str) -> str:
    """Return a file's text, which must be in a UTF encoding or Windows-1252."""
    encoding = json.detect_encoding(data)  # UTF-8, UTF-16 or UTF-32
    # Control characters mean a binary file.
    if re.search("[\x01-\x08]", data[:64].decode(encoding, "replace")):
        raise ValueError(f"{name} is not a table: it is not text, Parquet or a workbook")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # UTF-8 that is cut off or damaged further on would come out garbled as Windows-1252.
        starts_as_utf8 = not error.object[: error.start].isascii()
        text = data.removeprefix(codecs.BOM_UTF8).decode("windows-1252", "replace")
        if starts_as_utf8 or not encoding.startswith("utf-8") or "\ufffd" in text:
            message = f"{name} is damaged or in an unknown encoding: save it as UTF-8"
            raise ValueError(message) from None
        logger.warning(f"{name} is not UTF-8, so it was read as Windows-1252")
    # Fixed-width exports pad with NUL, and concatenated files keep their byte order marks.
    return text.replace("\0", "").replace("\ufeff", "")
