"""The container of a saved policy: a JSON header and named arrays. See docs/file-format.md."""

import json
import struct
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, BinaryIO

import numpy as np

from ulmc.storage.migrations import MIGRATIONS
from ulmc.support.checks import Floats

VERSION = 6

_MAGIC = b"ULMC\r\n\x1a\n"
_PREFIX = struct.Struct("<8sIQ")  # the magic, the version and the header's length
_DIGEST_SIZE = 32


def write(file: BinaryIO, header: Mapping[str, Any], arrays: Mapping[str, Floats]) -> None:
    from hashlib import sha256  # loads OpenSSL, which `import ulmc` should not wait for

    lengths = {name: array.size for name, array in arrays.items()}
    text = json.dumps({**header, "arrays": lengths}, allow_nan=False).encode()
    # Pad the header, so that the arrays start at a multiple of 8 bytes.
    text += b" " * (-(_PREFIX.size + len(text)) % 8)
    digest = sha256()
    values = np.concatenate([np.empty(0), *arrays.values()], axis=None, dtype="<f8")
    for part in (_PREFIX.pack(_MAGIC, VERSION, len(text)), text, values.data):
        digest.update(part)
        file.write(part)
    file.write(digest.digest())


def read(data: bytes) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Return a file's header and arrays, migrated to the current version."""
    from hashlib import sha256

    # A file that ends within the magic passes this check, and is reported as truncated.
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise ValueError("it is not a saved ulmc policy")
    if len(data) < _PREFIX.size + _DIGEST_SIZE:
        raise ValueError("it is truncated")
    _, version, length = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise ValueError(
            f"its format version, {version}, is newer than this ulmc's, {VERSION}: upgrade ulmc"
        )
    body = memoryview(data)[:-_DIGEST_SIZE]
    if sha256(body).digest() != data[-_DIGEST_SIZE:]:
        raise ValueError("its checksum does not match: the file is truncated or altered")
    offset = _PREFIX.size + length
    header = json.loads(bytes(body[_PREFIX.size : offset]))
    values = np.frombuffer(body, "<f8", offset=offset)
    lengths = header.pop("arrays")
    bounds = [0, *accumulate(lengths.values())]
    if bounds[-1] != len(values):
        raise ValueError("its arrays do not have the lengths that its header gives")
    spans = zip(lengths, pairwise(bounds), strict=True)
    arrays = {name: values[start:end] for name, (start, end) in spans}
    for earlier in range(version, VERSION):
        arrays = MIGRATIONS[earlier](header, arrays)
    return header, arrays
