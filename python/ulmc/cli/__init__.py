"""Thompson sampling with underdamped Langevin Monte Carlo."""

import argparse
import errno
import io
import logging
import os
import stat
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from ulmc._core import version as VERSION

# Each command is a module with `add_arguments` and `main`. Its docstring is its help.
_COMMANDS = (
    *("run", "fit", "decide", "evaluate", "report", "summary"),
    *("serve", "status", "configure", "learn"),
    *("sweep", "reproduce"),
)
# A shell reports a signal as 128 plus its number.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141
_EXIT_ERROR = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack a user's letters. A cell's line breaks must not change.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors, newline="")
    try:
        status = _dispatch(argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("\nulmc: interrupted", file=sys.stderr)
        return _EXIT_INTERRUPTED
    except MemoryError:
        print("ulmc: error: out of memory: allow more, or use less data", file=sys.stderr)
        return _EXIT_ERROR
    except (ValueError, OSError, FloatingPointError, ImportError) as error:
        if _is_closed_pipe(error):
            # Python flushes again as it exits, and would complain there.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _EXIT_BROKEN_PIPE
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        print(f"ulmc: error: {cause}", file=sys.stderr)
        return _EXIT_ERROR
    return status


def _is_closed_pipe(error: Exception) -> bool:
    """Windows calls a write to a closed pipe an invalid argument."""
    if isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename:
        return os.name == "nt" and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


def _dispatch(argv: Sequence[str] | None) -> int:
    # Abbreviations would stop working when a flag is added.
    parser = argparse.ArgumentParser(prog="ulmc", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"ulmc {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = import_module(f"ulmc.cli.{name}")
        about = module.__doc__ or ""
        summary = about.partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=about, allow_abbrev=False)
        command.set_defaults(command=module.main)
        module.add_arguments(command)
    try:
        args = parser.parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    with _notices():
        return args.command(args) or 0


@contextmanager
def _notices() -> Iterator[None]:
    """Print the library's log and warnings on standard error, without source lines."""
    log = logging.getLogger("ulmc")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("ulmc: %(message)s"))
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
