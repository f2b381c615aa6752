"""A file that is a mount point cannot be replaced, and the error says so."""

import json
import shutil

import pytest


@pytest.mark.private_network
@pytest.mark.parametrize("command", ["check", "--once"])
@pytest.mark.parametrize("setting", ["TOKEN_FILE", "TOKEN_FILES", "KEY_STORE"])
def test_the_mount_is_named(key_proxy, network, tmp_path, command, setting):
    path = tmp_path / "mounted"
    path.touch(0o600)
    network.wrapper = [shutil.which("unshare"), "--mount", "/bin/sh", "-ec",
                       f'{shutil.which("mount")} -n --bind "$0" "$0"; exec "$@"', str(path)]
    proxy = key_proxy(command, STARTUP_TIMEOUT="1s", **{
        "TOKEN_FILE": {"TOKEN_FILE": path},
        "TOKEN_FILES": {"TOKEN_FILES": json.dumps([{"path": str(path)}])},
        "KEY_STORE": {"KEY_STORE": path, "SIGNING_KEY_FILE": None, "TOKEN_FILE": tmp_path / "token"},
    }[setting]).exits(1)
    assert "is a mount point" in proxy.stdout + proxy.stderr
