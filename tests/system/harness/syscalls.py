"""The order of a proxy's system calls, for promises that no client can observe without a race."""

import contextlib
import subprocess
import tempfile

import pytest


@contextlib.contextmanager
def traced(proxy, calls):
    """Yields a list that holds, after the block, a line for each of those system calls."""
    lines = []
    command = ["strace", "-e", f"trace={calls}", "-s", "200", "-p", str(proxy.process.pid)]
    with tempfile.NamedTemporaryFile("r") as output, \
            subprocess.Popen([*command, "-o", output.name], stderr=subprocess.PIPE, text=True) as strace:
        try:
            greeting = strace.stderr.readline()
            if "attached" not in greeting:  # the proxy is not dumpable, so this takes root
                pytest.skip(f"cannot trace the proxy: {greeting}")
            yield lines
            assert proxy.get("/end-of-trace").status == 404
        finally:
            strace.terminate()
        strace.wait()
        lines.extend(output)
