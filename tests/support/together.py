"""An environment for sweeps, whose runs can wait until two workers have started."""

import multiprocessing
import os
import time
from pathlib import Path

import ulmc


def clicks(means):
    """A worker signs in at the folder that ULMC_TEST_WORKERS names, if any, and awaits another."""
    folder = os.environ.get("ULMC_TEST_WORKERS")
    if folder and multiprocessing.parent_process():
        Path(folder, str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(os.listdir(folder)) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    return ulmc.BernoulliBandit(means)
