"""What the build and the scripts do on a machine that is not as they expect."""

import fcntl
import os
import re
import shutil
import subprocess

import pytest

from harness.support import PATIENCE, ROOT, replace_file, require_program


@pytest.mark.slow
@pytest.mark.parametrize("library, version", [("libevent", "2.2.1"), ("json-c", "0.19")])
def test_library_whose_internals_may_differ_is_refused(tmp_path, library, version):
    real = subprocess.check_output(["pkg-config", "--variable=pcfiledir", library], text=True).strip()
    with open(f"{real}/{library}.pc") as file:
        replace_file(tmp_path / f"{library}.pc", re.sub(r"Version:.*", f"Version: {version}", file.read()))
    setup = [require_program("meson"), "setup", "--pkg-config-path", tmp_path]
    refused = subprocess.run([*setup, tmp_path / "refused", ROOT], capture_output=True, text=True)
    assert refused.returncode == 1
    assert f"{library} {version} is not known to work" in refused.stdout
    subprocess.run([*setup, "-Duntested_libraries=true", tmp_path / "allowed", ROOT], check=True)


def test_a_new_version_is_stale_until_the_script_has_copied_it(tmp_path):
    for folder in "charts", "docs", "scripts":
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    shutil.copy(ROOT / "Dockerfile", tmp_path)
    old = subprocess.check_output([ROOT / "scripts/version"], text=True).strip()
    (tmp_path / "meson.build").write_text((ROOT / "meson.build").read_text().replace(f"'{old}'", "'9.8.7'"))
    statuses = [subprocess.run([tmp_path / "scripts/version", flag]).returncode
                for flag in ("--check", "--write", "--check")]
    assert statuses == [1, 0, 0]
    for file in tmp_path / "Dockerfile", *tmp_path.glob("charts/*/Chart.yaml"):
        assert "9.8.7" in file.read_text() and old not in file.read_text()


@pytest.fixture
def apt_get(tmp_path):
    """Starts the scripts' apt_get, with no sources and with lists of its own."""
    if os.geteuid():
        pytest.skip("apt_get needs root")
    require_program("apt-get")
    (tmp_path / "lists").mkdir()
    config = replace_file(tmp_path / "apt.conf", f"""
        Dir::Etc "{tmp_path}"; Dir::Cache "{tmp_path}"; Dir::State::Lists "{tmp_path}/lists";""")
    return lambda *arguments: subprocess.Popen(
        ["bash", "-ec", 'source scripts/lib.sh; apt_get "$@"', "bash", *arguments],
        cwd=ROOT, env={**os.environ, "APT_CONFIG": config}, stderr=subprocess.PIPE, text=True)


def test_scripts_wait_for_the_lock_on_the_package_lists(apt_get, tmp_path):
    with open(tmp_path / "lists/lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        update = apt_get("update")
        assert "waiting for apt's lock" in update.stderr.readline()
    update.communicate(timeout=PATIENCE)
    assert update.returncode == 0


def test_other_failures_of_apt_are_shown_at_once(apt_get):
    process = apt_get("no-such-operation")
    assert "Invalid operation" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 100
