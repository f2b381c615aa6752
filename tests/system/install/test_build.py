"""What the build and the scripts do on a machine that is not as they expect."""

import fcntl
import os
import re
import shutil
import subprocess

import pytest

from harness.support import PATIENCE, ROOT, replace_file, require_program


@pytest.mark.slow
def test_no_version_of_json_c_is_banned(tmp_path):
    real = subprocess.check_output(["pkg-config", "--variable=pcfiledir", "json-c"], text=True).strip()
    with open(f"{real}/json-c.pc") as file:
        replace_file(tmp_path / "json-c.pc", re.sub(r"Version:.*", "Version: 0.19", file.read()))
    said = subprocess.check_output([require_program("meson"), "setup", "--pkg-config-path", tmp_path,
                                    tmp_path / "build", ROOT], text=True)
    assert "json-c found: YES 0.19" in said


LEAKY_PUT = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <json-c/json.h>
int json_object_put(json_object *value)
{
    int (*put)(json_object *) = dlsym(RTLD_NEXT, "json_object_put");
    json_type type = json_object_get_type(value);
    return type == json_type_array || type == json_type_object || put(value);
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", [(), ("check",)])
def test_a_json_c_that_frees_no_container_is_refused(release_build, key_proxy, tmp_path, command):
    leaky = tmp_path / "leaky.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", leaky], input=LEAKY_PUT, text=True,
                   check=True)
    assert "this json-c does not free memory" in key_proxy(*command, LD_PRELOAD=leaky).exits(1).stderr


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
