"""The examples of docs/kubernetes.md, for tests that run them."""

import re
import textwrap

from .support import ROOT


def printed_in_manual(heading):
    """The indented blocks in that section."""
    page = (ROOT / "docs/kubernetes.md").read_text()
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^#+ |\Z)", page, re.M | re.S)[1]
    return [textwrap.dedent(block) for block in re.findall(r"(?:^    .*\n)+", section, re.M)]
