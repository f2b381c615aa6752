"""The unit, under a real systemd that runs in namespaces of its own and knows no other service
but its journal."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.client import Connection
from harness.crypto import new_key, pem
from harness.proxy import BINARY, ISSUER, KEYS_ROUTE, key_id
from harness.services import SERVICE, allow, service
from harness.standin import answer
from harness.support import ROOT, replace_file, require_program, wait_for

UNIT = "token-issuer-proxy.service"
UNIT_TEXT = (ROOT / f"packaging/{UNIT}.in").read_text().replace("@bindir@", "/usr/local/bin")

# Runs in the test's directory. Nothing of the machine's stays writable but a cgroup made for the test.
BOOT = """
mount -n -t tmpfs tmpfs /run
mkdir /run/test /run/etc /run/etc-work
mount -n --bind . /run/test
cd /run/test
mount -n -t proc proc /proc
mount -n --bind -o ro /proc/sys /proc/sys
mount -n -t sysfs -o ro sysfs /sys
mount -n -t cgroup2 none /sys/fs/cgroup
mount -n -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work /etc
for directory in /tmp /var /dev /usr/local; do mount -n -t tmpfs -o mode=755 tmpfs $directory; done
mknod -m 666 /dev/null c 1 3; mknod -m 666 /dev/urandom c 1 9; mknod -m 666 /dev/ptmx c 5 2
mkdir -p /var/tmp /dev/pts /dev/shm /usr/local/bin /etc/token-issuer-proxy
if [ -e /bin/kill ]; then mount -n --bind /dev/null /bin/kill; fi # as on a host without procps
mount -n -o remount,bind,ro /
cp token-issuer-proxy /usr/local/bin
mount -n --bind config /etc/token-issuer-proxy
printf '%s\\n' '[Journal]' Storage=volatile ReadKMsg=no Audit= RateLimitBurst=20 >/etc/systemd/journald.conf
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
systemd-sysusers /run/test/token-issuer-proxy.conf
exec env -i container=test SYSTEMD_UNIT_PATH=/run/test/units SYSTEMD_GENERATOR_PATH=/nonexistent \
    /lib/systemd/systemd --unit=sysinit.target --log-target=null
"""

JOURNAL_UNITS = {
    "systemd-journald.socket": "[Socket]\nListenStream=/run/systemd/journal/stdout\n",
    "systemd-journald.service": "Requires=systemd-journald.socket\nAfter=systemd-journald.socket\n"
                                "[Service]\nType=notify\nExecStart=/lib/systemd/systemd-journald\n"
                                "StandardOutput=null\n",
}


class Systemd:
    def __init__(self, directory):
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        hierarchy = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
        if os.geteuid() or not hierarchy or not os.access(hierarchy, os.W_OK):
            pytest.skip("running systemd needs root and a writable cgroup2 hierarchy")
        require_program("systemctl")
        self.config = directory / "config"
        self.config.mkdir()
        (directory / "units").mkdir()
        (directory / "units/sysinit.target").write_text("[Unit]\nDefaultDependencies=no\n"
                                                        "Wants=systemd-journald.service\n"
                                                        "After=systemd-journald.service\n")
        (directory / "units" / UNIT).write_text(UNIT_TEXT)
        for name, text in JOURNAL_UNITS.items():
            (directory / "units" / name).write_text("[Unit]\nDefaultDependencies=no\n" + text)
        shutil.copy(BINARY, directory / "token-issuer-proxy")
        shutil.copy(ROOT / "packaging/token-issuer-proxy.conf", directory)

        current = re.search(r"^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[1]
        self._cgroup = Path(hierarchy + current) / f"test-systemd-{os.getpid()}"
        self._cgroup.mkdir()
        self._process = subprocess.Popen([
            "sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup,
            "unshare", "--mount", "--pid", "--cgroup", "--uts", "--ipc", "--fork", "--kill-child",
            "sh", "-ec", BOOT,
        ], cwd=directory, stdin=subprocess.DEVNULL, start_new_session=True)

    def up(self):
        def first_process():
            assert self._process.poll() is None, "systemd did not start"
            procs = self._cgroup / "init.scope/cgroup.procs"
            return procs.exists() and set(procs.read_text().split()) - {str(self._process.pid)}
        self._pid = min(wait_for(first_process, "systemd"), key=int)
        wait_for(lambda: self.systemctl("is-active", "sysinit.target") == "active", "systemd to answer")
        return self

    def close(self):
        self._process.kill()
        self._process.wait()
        wait_for(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), "systemd to end")
        for directory, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(directory)

    def run(self, *arguments):
        command = ["nsenter", "--target", self._pid, "--mount", "--pid", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def systemctl(self, *arguments):
        return self.run("systemctl", *arguments)

    def show(self, name):
        return self.systemctl("show", UNIT, "--value", f"--property={name}")

    def wait(self, name, pattern):
        wait_for(lambda: re.search(pattern, self.show(name)), f"{name} to match {pattern}")


@pytest.fixture
def systemd(own, tmp_path):
    return own(Systemd(tmp_path)).up()


@pytest.fixture
def start(systemd, metadata):
    def start_unit(**changes):
        replace_file(systemd.config / "keys.pem", pem(new_key()))
        settings = {
            "LISTEN_ADDR": "127.0.0.1:8080", "SERVICE_METADATA_URL": metadata.services_url,
            "SIGNING_KEY_FILE": "/etc/token-issuer-proxy/keys.pem", "TOKEN_ISSUER": ISSUER,
            "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms",
            # The leak check needs ptrace, which the unit forbids.
            "ASAN_OPTIONS": "detect_leaks=0", **changes,
        }
        replace_file(systemd.config / "environment", "".join(f"{n}={v}\n" for n, v in settings.items()))
        systemd.systemctl("start", "--no-block", UNIT)
    return start_unit


def signing_key_id():
    with Connection("http://127.0.0.1:8080") as connection:
        return key_id(connection.request("POST", KEYS_ROUTE).token)


@pytest.mark.private_network
def test_active_only_once_it_can_issue(systemd, start, metadata):
    metadata.behaviour = answer(503)
    start()
    metadata.wait_calls(3)
    systemd.wait("StatusText", "metadata")
    assert (systemd.show("ActiveState"), systemd.show("ActiveEnterTimestampMonotonic")) == ("activating", "0")

    metadata.behaviour = metadata.list_services
    systemd.wait("ActiveState", "^active")
    first = signing_key_id()
    assert systemd.show("UID") not in ("0", "[not set]")

    replace_file(systemd.config / "keys.pem", pem(new_key()))
    systemd.systemctl("reload", UNIT)
    assert systemd.show("ReloadResult") == "success"
    wait_for(lambda: signing_key_id() != first, "the new key")

    systemd.systemctl("stop", UNIT)
    assert list(map(systemd.show, ["ActiveState", "Result", "NRestarts"])) == ["inactive", "success", "0"]


@pytest.mark.private_network
def test_managed_keys_live_in_the_state_directory(systemd, start):
    store = "/var/lib/token-issuer-proxy/keys.json"
    start(SIGNING_KEY_FILE="", KEY_STORE=store)
    systemd.wait("ActiveState", "^active")
    first = signing_key_id()
    systemd.systemctl("restart", UNIT)
    assert signing_key_id() == first

    said = systemd.run("env", "ASAN_OPTIONS=detect_leaks=0", "/usr/local/bin/token-issuer-proxy", "rotate",
                       "--revoke", "--key-store", store)
    systemd.systemctl("restart", UNIT)
    assert signing_key_id() in said and first not in said
    assert systemd.run("stat", "--format=%U %a", store) == "token-issuer-proxy 600"


@pytest.mark.private_network
def test_the_ca_lives_in_the_state_directory(systemd, start):
    store = "/var/lib/token-issuer-proxy/ca.json"
    start(CA_STORE=store, SECURE_ADDR="127.0.0.1:8443", SECURE_NAMES="localhost")
    systemd.wait("ActiveState", "^active")
    first = systemd.run("sha256sum", store)
    systemd.systemctl("restart", UNIT)
    assert systemd.run("sha256sum", store) == first
    assert systemd.run("stat", "--format=%U %a", store) == "token-issuer-proxy 600"


@pytest.mark.private_network
def test_a_token_file_is_shared_with_one_group_as_the_page_says(systemd, start, tmp_path):
    directory = "/var/lib/app-tokens"
    systemd.run("install", "-d", "-m", "2750", "-o", "token-issuer-proxy", "-g", "daemon", directory)
    (tmp_path / f"units/{UNIT}.d").mkdir()
    (tmp_path / f"units/{UNIT}.d/override.conf").write_text(f"[Service]\nReadWritePaths={directory}\n")
    systemd.systemctl("daemon-reload")
    files = [{"path": f"{directory}/shared", "mode": "0640"}, {"path": f"{directory}/own"}]
    start(LISTEN_ADDR="none", TOKEN_FILES=f"'{json.dumps(files)}'")
    systemd.wait("ActiveState", "^active")
    found = systemd.run("stat", "--format=%G %a", *(each["path"] for each in files))
    assert found == "daemon 640\ndaemon 600"


@pytest.mark.private_network
def test_the_journal_keeps_every_audit_line_of_a_burst(systemd, start):
    """This journald takes 20 lines in 30 s from other units, or a few times that if the disk is empty."""
    start(RATE_LIMIT=0)
    systemd.wait("ActiveState", "^active")
    with Connection("http://127.0.0.1:8080") as connection:
        assert {connection.request("POST", KEYS_ROUTE).status for _ in range(500)} == {200}
    wait_for(lambda: systemd.run("journalctl", "--unit", UNIT, "--output=cat").count("token issued") == 500,
             "a line for each token")


@pytest.mark.private_network
@pytest.mark.parametrize("changes, status, state", [
    ({}, "1", "auto-restart"), ({"TOKEN_TTL": "x"}, "2", "failed"),
])
def test_a_proxy_that_cannot_issue_is_never_active(systemd, start, metadata, changes, status, state):
    metadata.behaviour = answer(404)
    start(**changes)
    systemd.wait("SubState", state)
    assert (systemd.show("ExecMainStatus"), systemd.show("ActiveEnterTimestampMonotonic")) == (status, "0")


def test_systemd_rates_the_unit_as_well_confined(tmp_path):
    unit = replace_file(tmp_path / UNIT, UNIT_TEXT)
    command = [require_program("systemd-analyze"), "security", "--offline=true", "--threshold=15", unit]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


@pytest.mark.private_network
def test_the_confinement_allows_a_guard_and_a_forward(systemd, platform, application):
    platform.start(service(allow(SERVICE)))
    guard, forward = platform.endpoint(), platform.endpoint()
    replace_file(systemd.config / "identity", platform.identity(SERVICE))
    forwards = [{"listen": forward.address, "url": f"http://localhost:{guard.port}", "service": SERVICE}]
    settings = {"ISSUER_URL": platform.url, "OAUTH_IDENTITY_FILE": "/etc/token-issuer-proxy/identity",
                "GUARD_SERVICE": SERVICE, "GUARD_ADDR": guard.address, "GUARD_UPSTREAM": application.url,
                "FORWARDS": f"'{json.dumps(forwards)}'", "ASAN_OPTIONS": "detect_leaks=0"}
    replace_file(systemd.config / "environment", "".join(f"{n}={v}\n" for n, v in settings.items()))
    systemd.systemctl("start", "--no-block", UNIT)
    systemd.wait("ActiveState", "^active")
    assert (guard.get().status, forward.get().status) == (401, 200)
    systemd.systemctl("stop", UNIT)
    assert systemd.show("Result") == "success"
