"""Scripts for Node, with the packages that scripts/test installs from npm."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from .support import PATIENCE, require_program


def node_command(directory, source, *packages):
    """The command that runs this ES module. Without the packages the test is skipped, or in CI fails."""
    node = require_program("node")
    modules = Path(os.environ.get("NODE_PATH", ""))
    for package in packages:
        if not (modules / package).is_dir():
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"{package} is not in NODE_PATH; scripts/test fetches it from npm")
    link = directory / "node_modules"  # `import` does not look at NODE_PATH
    if not link.is_symlink():
        link.symlink_to(modules.resolve())
    script = directory / "script.mjs"
    script.write_text(source)
    return [node, script]


def run_node(directory, source, *packages, **environment):
    """Runs the module to its end, and returns the JSON that it printed."""
    result = subprocess.run(node_command(directory, source, *packages), env=environment, text=True,
                            capture_output=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
