"""The examples of the manual, for tests that run them as they are printed."""

import contextlib
import os
import re
import signal
import subprocess
import textwrap
from collections import namedtuple

from .support import ROOT

Block = namedtuple("Block", "heading language text")
PARTS = re.compile(r"^#+ (?P<heading>[^\n]*)$|^```(?P<language>\w*)\n(?P<fenced>.*?)^```$"
                   r"|(?<=\n\n)(?P<indented>(?:    [^\n]*\n)+)", re.M | re.S)


def blocks_of(page):
    heading = None
    for part in PARTS.finditer((ROOT / "docs" / page).read_text()):
        if part["heading"]:
            heading = part["heading"]
        else:
            yield Block(heading, part["language"], part["fenced"] or textwrap.dedent(part["indented"]))


def printed(page, heading, language=None):
    """The code blocks under that heading, up to the next."""
    found = [block.text for block in blocks_of(page)
             if block.heading == heading and language in (None, block.language)]
    assert found, f"{page} has no such block under {heading}"
    return found


def follow_tutorial(page, checkout, scratch, timeout, adapt, heading=None):
    """Runs the page's `sh` blocks, or those under one heading, in one shell, and returns what they print.

    A `text` block is what the commands before it must print, where "..." stands for anything.
    """
    steps = []
    for block in blocks_of(page):
        if heading not in (None, block.heading):
            continue
        if block.language == "sh":
            steps.append([adapt(block.text), "..."])
        elif block.language == "text":
            steps[-1][1] = adapt(block.text)
    assert steps, f"{page} has no commands under {heading}"
    script = "printf '\\f'\n".join(commands for commands, _ in steps)
    with open(scratch / "tutorial.out", "w+") as output:
        shell = subprocess.Popen(["bash", "-euo", "pipefail", "-c", script], cwd=checkout, stdout=output,
                                 env={**os.environ, "TMPDIR": str(scratch)}, start_new_session=True)
        try:
            status = shell.wait(timeout)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        outputs = output.read().split("\f")
    assert status == 0, f"{steps[len(outputs) - 1][0]}failed after printing:\n{outputs[-1]}"
    for (commands, expected), found in zip(steps, outputs, strict=True):
        pattern = ".*".join(re.escape(part.strip()) for part in expected.split("..."))
        assert re.fullmatch(pattern, found.strip(), re.S), f"{commands}printed:\n{found}"
    return outputs
