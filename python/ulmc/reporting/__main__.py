"""Writes the page of the service whose URL is on standard input. The server's /report runs this.

On an error it writes the message in place of the page. The exit status is then 3 if the database
cannot be used, and 2 for a `ValueError`.
"""

import os
import sys

from ulmc.reporting import report

os.nice(10)  # so that decisions come first
try:
    sys.stdout.buffer.write(report(sys.stdin.read())._page())
except (ConnectionError, ValueError) as error:
    sys.stdout.buffer.write(str(error).encode(errors="replace"))
    sys.exit(3 if isinstance(error, ConnectionError) else 2)
