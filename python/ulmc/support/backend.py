"""Picks the compiled module for this CPU. Nothing else imports one.

ULMC_INSTRUCTION_SET=baseline, v3 (AVX2) or v4 (AVX-512) overrides the choice.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def module_for(level: str) -> Any:
    return import_module(f"ulmc._core_{level}")


LEVELS: list[str] = [
    level for level in module_for("baseline").supported_levels() if find_spec(f"ulmc._core_{level}")
]
LEVEL = os.environ.get("ULMC_INSTRUCTION_SET") or LEVELS[-1]
if LEVEL not in LEVELS:
    raise ImportError(f"ULMC_INSTRUCTION_SET is {LEVEL!r}, but this machine runs only {LEVELS}")

core = module_for(LEVEL)
VERSION: str = core.version
