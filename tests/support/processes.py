"""Running a snippet in a new interpreter, or a function in a fork."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


def posix_only(feature):
    return pytest.mark.skipif(os.name != "posix", reason=f"Windows has no {feature}")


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


def in_a_fork(work):
    if not hasattr(os, "fork"):
        pytest.skip("Windows has no fork")
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    try:
        assert receiver.poll(30), "the child hung or failed"
        return receiver.recv()
    finally:
        child.kill()
        child.join()
