"""Waiting, ports, files and external programs."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

# Only a failing test waits this long, so it can be generous towards a busy machine.
PATIENCE = 30


def wait_for(condition, what, timeout=PATIENCE):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


class ReservedPort:
    """A loopback port that refuses connections until a server with SO_REUSEADDR listens on it."""

    def __init__(self):
        self._holder = socket.socket()
        self._holder.bind(("127.0.0.1", 0))
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.number = self._holder.getsockname()[1]
        self.address = f"127.0.0.1:{self.number}"

    def close(self):
        self._holder.close()


def replace_file(path, content):
    """Writes by rename, as Vault Agent does, so that no reader sees half a file."""
    draft = path.with_name(path.name + ".new")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.replace(path)
    return path


def mount_secret(directory, name, content):
    """Creates or updates directory/name as the kubelet does, by swapping the ..data symlink."""
    directory.mkdir(exist_ok=True)
    version = directory / f"..{time.monotonic_ns()}"
    version.mkdir()
    replace_file(version / name, content)
    (directory / "..data_tmp").symlink_to(version.name)
    (directory / "..data_tmp").replace(directory / "..data")
    if not (directory / name).is_symlink():
        (directory / name).symlink_to(f"..data/{name}")
    return directory / name


def require_program(name):
    """The program's path. Without it the test is skipped, or in CI fails."""
    if path := shutil.which(name):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is not on PATH, and CI=true allows no skip for that")
    pytest.skip(f"{name} is not on PATH; scripts/test fetches it if micromamba is installed")
