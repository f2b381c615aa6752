"""A signal that ends the wait for a pipe is not taken for a slow writer."""

import contextlib
import os
import signal
from pathlib import Path

from harness.oauth import TokenServer


def test_the_error_names_the_signal(launch, own, tmp_path):
    os.mkfifo(path := tmp_path / "identity")
    command = launch("token", "--oauth-token-url", own(TokenServer()).up().token_url,
                     "--oauth-identity-file", path)
    with open(os.open(path, os.O_RDWR), "wb"):
        descriptors = Path(f"/proc/{command.process.pid}/fd")

        def has_it_open():
            with contextlib.suppress(FileNotFoundError):  # another descriptor was closed meanwhile
                return path in [fd.readlink() for fd in descriptors.iterdir()]
        command.wait_until(has_it_open, "the pipe")
        command.wait_until(lambda: "(sleeping)" in descriptors.with_name("status").read_text(), "the wait")
        command.send_signal(signal.SIGINT)
        said = command.exits(1).stderr
    assert "signal" in said and "in time" not in said
