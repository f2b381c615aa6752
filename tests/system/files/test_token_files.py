"""Token files: their contents, their renewal, and a directory that others can write to."""

import contextlib
import json
import mmap
import os
import shutil
import stat
import subprocess
import time
from datetime import datetime

import pytest

from harness.limits import KIB, NEWER_LIBRARIES_KIB, cpu_seconds, library_data, memory, metric
from harness.sidecar import SIGNERS, claims_of, keyless_settings, signer_settings
from harness.standin import answer
from harness.support import mount_secret, replace_file, wait_for

NO_LISTENER = {"LISTEN_ADDR": "none", "PROBE_ADDR": "127.0.0.1:0"}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "tokens").mkdir()
    return tmp_path / "tokens/token"


def listing(*entries):
    return json.dumps(entries, default=str)


def contents(path):
    """None unless it is a regular file."""
    with contextlib.suppress(FileNotFoundError):
        return path.read_text() if stat.S_ISREG(path.lstat().st_mode) else None


@pytest.mark.parametrize("signer", SIGNERS)
def test_formats_modes_audit_and_metrics(request, launch, path, signer):
    header, document = path.with_name("header"), path.with_name("json")
    files = listing({"path": path}, {"path": header, "format": "header", "mode": "0640"},
                    {"path": document, "format": "JSON", "mode": "400"})
    settings = {**signer_settings(request, signer), **NO_LISTENER, "TOKEN_FILES": files}
    umask = os.umask(0o077)
    try:
        proxy = launch(**settings)
    finally:
        os.umask(umask)
    proxy.ready()
    assert {each.name: stat.S_IMODE(each.stat().st_mode) for each in path.parent.iterdir()} == {
        "token": 0o600, "header": 0o640, "json": 0o400}
    name, scheme, in_header = header.read_text().split(" ")
    reply = json.loads(document.read_text())
    assert (name, scheme, in_header[-1], reply["token_type"]) == ("Authorization:", "Bearer", "\n", "Bearer")
    expiry = datetime.fromisoformat(reply["expires_at"]).timestamp()
    assert abs(expiry - claims_of(reply["access_token"])["exp"]) <= 2
    tokens = {path: path.read_text(), header: in_header[:-1], document: reply["access_token"]}
    for file, token in tokens.items():
        assert token == token.strip()
        claims = claims_of(token)
        assert [line["jti"] for line in proxy.logs(msg="token issued", route="file", file=str(file))] == [
            claims["jti"]]
        labels = {"kind": "file", "name": file}
        assert abs(metric(proxy, "dependency_expiry_timestamp_seconds", **labels) - claims["exp"]) <= 2
        assert abs(metric(proxy, "dependency_lifetime_seconds", **labels) - claims["exp"] + time.time()) < 60
    assert metric(proxy, "tokens_issued_total", route="file") == 3
    assert "[+]files ok" in proxy.probe("/readyz?verbose").text
    assert [line["listener"] for line in proxy.logs(msg="listening")] == ["probe"]


def test_each_file_gets_what_it_asks_for(key_proxy, path):
    narrow = path.with_name("narrow")
    files = listing({"path": path}, {"path": narrow, "scopes": ["b"], "audiences": ["y"]})
    proxy = key_proxy(TOKEN_FILES=files, TOKEN_SCOPES="a b", TOKEN_AUDIENCE="x y", SERVICE_METADATA_URL=None)
    claims = [proxy.ready().verify(file.read_text()) for file in (path, narrow)]
    assert [(each["scopes"], each["aud"]) for each in claims] == [(["a", "b"], ["x", "y"]), (["b"], ["y"])]


@pytest.mark.parametrize("signer", ["key", "transit", "oauth"])
def test_reader_never_sees_an_empty_partial_or_expired_token(request, launch, path, signer):
    launch(**signer_settings(request, signer, ttl="4s"), TOKEN_FILE=path).ready()
    seen, deadline = set(), time.monotonic() + 30
    while len(seen) < 3:
        assert time.monotonic() < deadline, "the file is not renewed"
        now, token = time.time(), path.read_text()
        assert len(token.split(".")[2]) == 86 and claims_of(token)["exp"] > now
        seen.add(token)


def test_tampering_is_undone_within_two_seconds_and_no_link_is_followed(key_proxy, path, tmp_path):
    victim, absent = replace_file(tmp_path / "victim", "untouched"), tmp_path / "absent"

    def in_place(make):
        return lambda file: (file.unlink(), make(file))
    changes = {
        "removed": os.unlink,
        "truncated": lambda file: os.truncate(file, 0),
        "overwritten": lambda file: file.write_text("x" * file.stat().st_size),
        "replaced": lambda file: replace_file(file, "foreign"),
        "unreadable": lambda file: file.chmod(0),
        "link": in_place(lambda file: file.symlink_to(victim)),
        "dangling-link": in_place(lambda file: file.symlink_to(absent)),
        "directory-link": in_place(lambda file: file.symlink_to(tmp_path)),
        "fifo": in_place(os.mkfifo),
        "directory": in_place(os.mkdir),
        "full-directory": in_place(lambda file: (file / "inner").mkdir(parents=True)),
    }
    files = [path.with_name(name) for name in changes]
    for name in (".draft-XXXXXX", ".draft", *(name + end for name in changes for end in (".tmp", ".new~"))):
        path.with_name(name).symlink_to(victim)
    proxy = key_proxy(TOKEN_FILES=listing(*({"path": file} for file in files))).ready()
    tokens = [file.read_text() for file in files]
    for file in files:
        changes[file.name](file)
    wait_for(lambda: all(file.exists() and file.lstat().st_mode == stat.S_IFREG | 0o600 for file in files)
             and [contents(file) for file in files] == tokens, "every file to be back", timeout=2)
    assert victim.read_text() == "untouched" and not absent.exists()
    for file in files:
        proxy.wait_log("token file restored", file=str(file))


def test_write_through_a_mapping_is_undone(key_proxy, path):
    proxy = key_proxy(TOKEN_FILE=path).ready()
    token = path.read_text()
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:3] = b"bad"
    proxy.wait_log("token file restored", route="file", jti=claims_of(token)["jti"])
    assert path.read_text() == token


def test_link_in_a_shared_directory_leads_no_write_elsewhere(key_proxy, path, tmp_path):
    inner, elsewhere = path.with_name("inner"), tmp_path / "elsewhere"
    inner.mkdir()
    elsewhere.mkdir()
    path.parent.chmod(0o777)
    proxy = key_proxy(TOKEN_FILE=inner / "token").ready()
    inner.rename(path.with_name("moved"))
    inner.symlink_to(elsewhere)
    proxy.wait_log("give the real path", level="ERROR")
    proxy.unready()
    assert "give the real path" in key_proxy(TOKEN_FILE=inner / "token").exits(1).stderr
    assert not list(elsewhere.iterdir())
    path.parent.chmod(0o755)
    assert proxy.ready().verify((elsewhere / "token").read_text())


def test_link_to_an_input_does_not_stop_a_restart(key_proxy, key_file, path):
    key = key_file.read_text()
    path.symlink_to(key_file)
    assert key_proxy(TOKEN_FILE=path).ready().verify(contents(path))
    assert key_file.read_text() == key


def test_unwritable_file_fails_readiness_but_blocks_no_issuance(key_proxy, path):
    proxy = key_proxy(TOKEN_FILE=path, TOKEN_TTL="3s").ready()
    shutil.rmtree(path.parent)
    report = proxy.unready().probe("/readyz?verbose").text
    assert "[-]files failed" in report and str(path) in report
    assert proxy.probe("/readyz?exclude=files").status == 200
    assert proxy.verify(proxy.mint().token)
    path.parent.mkdir()
    assert proxy.ready().verify(path.read_text())


def test_file_outlasts_its_source(trusting, idp, launch, path, tmp_path):
    issuer = trusting(idp, TOKEN_TTL="1h").ready()
    proxy = launch(**keyless_settings(issuer, idp, tmp_path), TOKEN_FILE=path).ready()
    token = path.read_text()
    issuer.stop()
    replace_file(tmp_path / "identity", idp.token(jti="next"))
    proxy.wait_retries("signer")
    path.unlink()
    proxy.wait_until(lambda: contents(path) == token, "the file to be back")
    proxy.ready()


def test_file_waits_for_its_signer(plugin_proxy, plugin, path):
    plugin.down()
    proxy = plugin_proxy(TOKEN_FILE=path)
    proxy.wait_retries("signer", 2)
    assert "[-]files failed" in proxy.probe("/readyz?verbose").text and not list(path.parent.iterdir())
    plugin.up()
    proxy.ready()
    assert path.read_text() == plugin.minted[-1]


def test_once_waits_writes_and_exits(key_proxy, metadata, path):
    metadata.script.extend([answer(503)] * 2)
    proxy = key_proxy("--once", TOKEN_FILE=path, LISTEN_ADDR=None, PROBE_ADDR="127.0.0.1:0").exits(0)
    proxy.assert_audited([path.read_text()])
    assert len(proxy.retries("metadata")) == 2 and not proxy.logs(msg="listening") and not proxy.stdout


def test_once_fails_unless_it_has_written(key_proxy, metadata, path):
    assert "--once needs" in key_proxy("--once").exits(2).stderr
    metadata.down()
    late = key_proxy("--once", TOKEN_FILE=path, STARTUP_TIMEOUT="200ms").exits(1)
    assert "metadata" in late.logs()[-1]["error"]
    proxy = key_proxy("--once", TOKEN_FILE=path)
    proxy.wait_retries("metadata")
    proxy.send_signal()
    assert "before the token was written" in proxy.exits(1).stderr and not path.exists()


def test_check_tries_the_directory_and_writes_nothing(key_proxy, path):
    assert f"[+]file {path} ok" in key_proxy("check", TOKEN_FILE=path).exits(0).stdout
    assert not list(path.parent.iterdir())
    assert "directory must exist" in key_proxy("check", TOKEN_FILE=path / "below").exits(1).stdout
    assert "name a file" in key_proxy("check", TOKEN_FILE=path.parent).exits(1).stdout


def test_beside_a_trust_file_the_scopes_are_spelled_out(trusting, idp, path):
    assert "TOKEN_SCOPES" in trusting(idp, TOKEN_FILE=path).exits(2).stderr
    assert "TOKEN_SCOPES" in trusting(idp, "token").exits(2).stderr
    proxy = trusting(idp, TOKEN_FILE=path, TOKEN_SCOPES="own").ready()
    assert proxy.verify(path.read_text())["scopes"] == ["own"]
    assert proxy.mint().status == 401


@pytest.mark.parametrize("files, cause", [
    ("token", "JSON list"), ("[]", "JSON list"), ('[{"path": "a"}', "not valid JSON"), ('["a"]', "[0].path"),
    (listing({"path": "a", "scope": "x"}), "unknown key"), (listing({"path": "a", "mode": 644}), "octal"),
    (listing({"path": "a", "mode": "4755"}), "octal"), (listing({"path": "a", "scopes": []}), "at least one"),
    (listing({"path": "a", "format": "exec-credential"}), "raw, header or json"),
    (listing({"path": "a", "scopes": ["more"]}), "widen TOKEN_SCOPES"),
    (listing({"path": "a"}, {"path": "./a"}), "listed twice"),
])
def test_bad_list_is_explained(key_proxy, files, cause):
    error = key_proxy(TOKEN_FILES=files).exits(2).logs()[-1]["error"]
    assert "TOKEN_FILES" in error and cause in error


def test_no_input_is_overwritten(key_proxy, plugin_proxy, launch, key_file, token_file, port, tmp_path):
    def refused(proxy, name):
        assert f"is also {name}" in proxy.exits(2).stderr
    mounted = mount_secret(tmp_path / "secret", "key", key_file.read_text())
    for spelling in (mounted, "secret/key", mounted.resolve()):
        refused(key_proxy("--once", SIGNING_KEY_FILE=mounted, TOKEN_FILE=spelling), "SIGNING_KEY_FILE")
    refused(plugin_proxy("--once", TOKEN_FILE=token_file), "VAULT_TOKEN_FILE")
    refused(launch("check", OAUTH_TOKEN_URL=f"http://{port.address}/token", LISTEN_ADDR="none",
                   OAUTH_IDENTITY_FILE="late", TOKEN_FILE=tmp_path / "late"), "OAUTH_IDENTITY_FILE")


@pytest.mark.parametrize("key", ["ca_file", "bearer_token_file"])
def test_no_file_that_the_trust_file_names_is_overwritten(trusting, idp, authority, token_file, key):
    named = authority.file if key == "ca_file" else token_file
    entry = {"url": f"https://{idp.port.address}", "ca_file": str(authority.file), key: str(named)}
    proxy = trusting(idp, "--once", entry=entry, rule={"issuer": entry["url"]}, TOKEN_FILE=named,
                     TOKEN_SCOPES="own")
    assert "would be overwritten" in proxy.exits(2).stderr


class Volume:
    """A tmpfs of 64 KiB at `directory`, which only programs started behind `wrapper` have."""

    def __init__(self, directory):
        script = 'mount -n -t tmpfs -o size=64k tmpfs "$0"; echo mounted; exec cat'
        self._holder = subprocess.Popen(["unshare", "--mount", "sh", "-ec", script, directory],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"mounted\n"
        self._directory = directory
        self.wrapper = [shutil.which("nsenter"), f"--mount=/proc/{self._holder.pid}/ns/mnt"]
        self.view = type(directory)(f"/proc/{self._holder.pid}/root{directory}")

    def fill(self, full):
        if not full:
            return (self.view / "filler").unlink()
        with pytest.raises(OSError, match="No space"):
            (self.view / "filler").write_bytes(bytes(1 << 17))

    def protect(self, read_only):
        command = ["mount", "-n", "-o", f"remount,bind,{'ro' if read_only else 'rw'}", self._directory]
        wait_for(lambda: subprocess.run([*self.wrapper, *command]).returncode == 0, "a moment with no writer")

    def close(self):
        self._holder.communicate()


@pytest.mark.private_network
@pytest.mark.parametrize("fault, cause", [(Volume.fill, "No space left on device; free some room"),
                                          (Volume.protect, "Read-only file system; its directory")])
def test_old_file_stays_on_a_bad_volume(key_proxy, network, own, path, fault, cause):
    volume = own(Volume(path.parent))
    network.wrapper = volume.wrapper
    file = volume.view / path.name
    proxy = key_proxy(TOKEN_FILE=path, TOKEN_TTL="3s").ready()
    fault(volume, True)
    proxy.wait_log(cause, level="ERROR")
    old = file.read_text()
    assert cause in key_proxy("--once", TOKEN_FILE=path).exits(1).logs()[-1]["error"]
    assert file.read_text() == old and claims_of(old) and proxy.mint().token
    fault(volume, False)
    proxy.wait_until(lambda: file.read_text() != old, "a renewal")
    proxy.stop()
    assert os.listdir(volume.view) == [path.name]


@pytest.mark.slow
def test_idle_keyless_sidecar_is_small(release_build, trusting, idp, launch, path, tmp_path):
    settings = {**keyless_settings(trusting(idp).ready(), idp, tmp_path), **NO_LISTENER}
    proxy = launch(**settings, TOKEN_FILE=path).ready()
    began, used = time.monotonic(), cpu_seconds(proxy)
    time.sleep(5)  # the span that is measured
    share = (cpu_seconds(proxy) - used) / (time.monotonic() - began)
    # The libraries' part changes with the distribution. The cluster tests limit the total, in the image.
    anonymous, libraries = memory(proxy, "RssAnon") // KIB, library_data(proxy) // KIB
    print(f"{anonymous} KiB of anonymous memory, {libraries} of it the libraries'; {share:.3%} of a core")
    assert 0 < anonymous - libraries < 600 + NEWER_LIBRARIES_KIB
    assert share < 0.001
