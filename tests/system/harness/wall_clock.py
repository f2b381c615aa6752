"""A wall clock that a test moves, for the processes that it starts. The machine's clock is never set."""

import os
import time
from pathlib import Path

import pytest

from .proxy import SANITIZER_OPTIONS
from .support import replace_file

HOUR = 3600


def _library():
    """Without it the test is skipped, or in CI fails."""
    for path in Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"):
        return path
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("libfaketime is not installed")


class WallClock:
    """Start a proxy with `**clock.settings`, and then jump(). Its monotonic clock is left alone."""

    def __init__(self, directory, offset=0, name="wall-clock"):
        self._path = directory / name
        self.set(offset)
        self.settings = {
            "LD_PRELOAD": _library(), "FAKETIME_TIMESTAMP_FILE": self._path, "FAKETIME_NO_CACHE": 1,
            "DONT_FAKE_MONOTONIC": 1, "NO_FAKE_STAT": 1,
            "ASAN_OPTIONS": SANITIZER_OPTIONS["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}

    def set(self, offset):
        """In whole seconds ahead of the real time, or behind it if negative."""
        self.offset = offset
        replace_file(self._path, f"{offset:+d}\n")

    def jump(self, seconds):
        self.set(self.offset + seconds)

    def now(self):
        return time.time() + self.offset
