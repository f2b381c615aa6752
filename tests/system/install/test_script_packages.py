"""On a fresh machine, each script that uses the harness installs all that the harness imports."""

import re
import subprocess
import sys

import pytest

from harness.support import ROOT


@pytest.mark.parametrize("script", ["arm64", "bench", "e2e", "test"])
def test_a_script_installs_what_the_harness_imports(script):
    sources = "".join(path.read_text() for path in (ROOT / "tests/system/harness").glob("*.py"))
    modules = set(re.findall(r"^(?:import|from) ([a-z]\w*)", sources, re.M))
    modules -= {"harness", *sys.stdlib_module_names}
    calls = re.findall(r"^install_packages (?:.*\\\n)*.*", (ROOT / "scripts" / script).read_text(), re.M)
    installed = subprocess.check_output(
        ["bash", "-c", "\n".join(["source scripts/lib.sh", 'install_packages() { echo "$@"; }', *calls])],
        cwd=ROOT, text=True).split()
    assert modules and not {f"python3-{module}" for module in modules} - set(installed)
