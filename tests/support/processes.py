"""Running a snippet in a new interpreter."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path


@contextlib.contextmanager
def python(code, *arguments):
    """Yield the process, which can import `support`, and end it afterwards."""
    prelude = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code), *map(os.fspath, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            yield child
        finally:
            child.kill()
