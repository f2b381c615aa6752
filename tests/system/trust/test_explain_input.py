"""explain waits for its standard input as long as for any pipe."""

import os
import subprocess

from harness.proxy import BINARY, SANITIZER_OPTIONS
from harness.support import PATIENCE


def test_a_pipe_that_stays_open_is_given_up_on(trust_file):
    reading, writing = os.pipe()
    settings = {**SANITIZER_OPTIONS, "TRUST_FILE": str(trust_file.write([], [])), "STARTUP_TIMEOUT": "100ms"}
    with open(reading) as stdin, open(writing, "w"):
        result = subprocess.run([BINARY, "explain"], stdin=stdin, env=settings, timeout=PATIENCE, text=True,
                                capture_output=True)
    assert result.returncode == 1 and "not written and closed in time" in result.stdout
