"""The CA in a file or a Secret: the replicas share one, never lose it, and follow `rotate --revoke`."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.standin import Gate, answer
from harness.support import replace_file

SAMPLE = Path(__file__).with_name("ca-store-version-1.json").read_text()
KEY_SAMPLE = Path(__file__).with_name("store-version-1.json").read_text()
OTHER_KEY = ec.generate_private_key(ec.SECP256R1()).private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()

slow = pytest.mark.slow
in_file = pytest.mark.parametrize("kept", ["file"], indirect=True)
in_secret = pytest.mark.parametrize("kept", ["secret"], indirect=True)


class InFile:
    def __init__(self, path):
        self.path, self.record = path, path.with_name(path.name + ".revoked")
        self.settings = {"CA_STORE": path}

    def read(self):
        return self.path.read_text() if self.path.exists() else ""

    def overwrite(self, text):
        replace_file(self.path, text)

    def has_record(self):
        return self.record.exists()

    def lose_record(self):
        self.record.unlink(missing_ok=True)


class InSecret:
    def __init__(self, api):
        self.secret = api.ca
        self.secret.created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self.settings = {"CA_STORE": "secret:ca", **api.settings}
        self.overwrite, self.lose_record = self.secret.overwrite, self.secret.annotations.clear

    def read(self):
        return self.secret.text or ""

    def has_record(self):
        return bool(self.secret.annotations)


@pytest.fixture(params=["file", "secret"])
def kept(request, tmp_path):
    if request.param == "file":
        return InFile(tmp_path / "ca.json")
    return InSecret(request.getfixturevalue("api"))


@pytest.fixture
def start(managed, kept, store):
    """The short period of the keys sets the pace of the CA's reads too."""
    store.touch(0o600)
    return lambda *arguments, **settings: managed(*arguments, **{"period": "3s", **kept.settings, **settings})


def served(proxy):
    return proxy.get("/ca.pem").text


def member(text, name="certificate"):
    return json.loads(text)[name] if text else None


def changed(**members):
    return json.dumps({**json.loads(SAMPLE), **members})


def filled(start, kept):
    start().ready().stop()
    return kept.read()


def reaches(text, root, directory):
    """Whether OpenSSL finds a path to `root` from the first link, which stands for the stored CA."""
    links = member(text, "links")
    first, ca = (x509.load_pem_x509_certificate(pem.encode()) for pem in (links[0], member(text)))
    assert first.subject == ca.subject
    command = ["openssl", "verify", "-x509_strict", "-no_check_time",
               "-CAfile", replace_file(directory / "root", root),
               "-untrusted", replace_file(directory / "links", "".join(links)),
               replace_file(directory / "first", links[0])]
    return subprocess.run(command, capture_output=True).returncode == 0


# The replicas


def test_replicas_that_start_together_end_with_one_ca(start, kept):
    replicas = [start() for _ in range(4)]
    assert {served(proxy.ready()) for proxy in replicas} == {member(kept.read())}
    assert [len(proxy.logs(msg="CA loaded")) for proxy in replicas] == [1] * 4
    assert sum(len(proxy.logs(msg="CA store written")) for proxy in replicas) == 1


@in_secret
def test_no_ca_is_served_before_it_is_stored(start, kept, api):
    api.faults["PATCH"] = held = Gate(api.serve_secret)
    replicas = [start(), start()]
    held.wait_held(2)
    assert [(proxy.get("/ca.pem").status, proxy.probe().status) for proxy in replicas] == [(503, 503)] * 2
    held.open()
    assert {served(proxy.ready()) for proxy in replicas} == {member(kept.read())}
    assert not any(proxy.retries("ca") for proxy in replicas)


@in_file
def test_a_store_of_version_1_opens_with_any_signer_and_is_left_as_it_is(key_proxy, kept):
    kept.overwrite(SAMPLE)
    kept.record.write_text(member(SAMPLE, "revoked_at"))
    before = int(time.time())
    proxy = key_proxy(**kept.settings).ready()
    assert served(proxy) == member(SAMPLE) and kept.read() == SAMPLE
    line, = [line for line in proxy.probe("/metrics").text.splitlines()
             if line.startswith("token_issuer_ca_store_read_timestamp_seconds ")]
    assert before <= int(line.split()[1]) <= time.time()


@in_secret
def test_a_new_replica_uses_a_ca_whose_lost_record_it_cannot_write(key_proxy, kept, api):
    kept.overwrite(SAMPLE)
    kept.secret.created = "2020-01-01T00:00:00Z"
    kept.secret.writers.clear()
    api.faults["PATCH"] = answer(403)
    proxy = key_proxy(**kept.settings)
    assert served(proxy.ready()) == member(SAMPLE)
    proxy.wait_log("may not patch", msg="the CA's revocation is not on record, so a restore could undo it")


def test_check_describes_the_ca_and_writes_nothing(start, kept):
    secure = {"SECURE_ADDR": "127.0.0.1:0", "SECURE_NAMES": "issuer.test"}
    assert "is empty, and the proxy will make a CA" in start("check", **secure).exits(0).stdout
    assert not kept.read()
    kept.overwrite(SAMPLE)
    said = start("check", **secure).exits(0).stdout
    assert x509.load_pem_x509_certificate(member(SAMPLE).encode()).fingerprint(hashes.SHA256()).hex() in said
    assert "links to earlier CAs: 2 of at most 4" in said and kept.read() == SAMPLE


@slow
def test_a_new_replica_leaves_an_emptied_store_to_the_one_that_runs(start, kept):
    running = start(period="12s").ready()
    before = kept.read()
    running.send_signal(signal.SIGSTOP)
    kept.overwrite("")
    if isinstance(kept, InSecret):
        kept.secret.created = "2020-01-01T00:00:00Z"
    new = start(period="12s")
    new.wait_log("in case a running replica writes its CA back")
    running.send_signal(signal.SIGCONT)
    assert served(new.ready()) == member(before) and kept.read() == before


@in_file
def test_the_older_of_two_cas_wins(start, kept):
    older = changed(revoked_at=None, created_at="2020-01-01T00:00:00Z")
    proxy = start().ready()
    newer = kept.read()
    kept.overwrite(older)
    proxy.wait_until(lambda: served(proxy) == member(older), "the older CA")
    kept.overwrite(newer)
    proxy.wait_until(lambda: member(kept.read()) == member(older), "the repair")


@in_file
@pytest.mark.parametrize("text, words", [
    (SAMPLE[:-40], "is damaged: it is not a JSON object"),
    (changed(version=2), "has version 2"),
    (changed(extra=1), "unknown member"),
    (changed(private_key=OTHER_KEY), "private_key is not that of the certificate"),
    (changed(certificate=member(SAMPLE, "links")[0]), "self-signed"),
    (changed(links=member(SAMPLE, "links")[::-1]), "links[0]"),
    (changed(links=member(SAMPLE, "links")[:1] * 5), "at most 4"),
    (KEY_SAMPLE, "holds signing keys, not a CA"),
], ids=["cut", "newer", "member", "key", "certificate", "order", "links", "keys"])
def test_a_store_that_is_no_ca_is_explained_and_never_overwritten(start, launch, kept, text, words):
    kept.overwrite(text)
    proxy = start()
    assert words in proxy.wait_retries("ca", 2)[0]["error"] and proxy.probe().status == 503
    assert words in start("check").exits(1).stdout
    assert words in launch("rotate", "--revoke", **kept.settings).exits(1).stderr
    assert kept.read() == text and "PRIVATE" not in proxy.stderr


@in_secret
def test_the_two_stores_are_not_taken_for_each_other(managed, key_proxy, kept, api, store):
    api.overwrite(KEY_SAMPLE)
    kept.overwrite(SAMPLE)
    replace_file(store, SAMPLE)
    proxy = key_proxy(CA_STORE="secret:keys", **api.settings)
    assert "holds signing keys" in proxy.wait_retries("ca")[0]["error"]
    for place in ("secret:ca", store):
        assert "holds a CA" in managed(KEY_STORE=place, **api.settings).wait_retries("signer")[0]["error"]
    assert not api.patches and store.read_text() == SAMPLE


@slow
def test_a_running_replica_outlasts_damage_and_refills_the_emptied_store(start, kept):
    proxy = start().ready()
    before = kept.read()
    kept.overwrite("{")
    proxy.wait_log("is damaged", msg="dependency failing")
    assert served(proxy.ready()) == member(before) and kept.read() == "{"
    kept.overwrite("")
    proxy.wait_until(lambda: kept.read() == before, "the repair")


# rotate --revoke


@slow
def test_the_replicas_follow_a_replacement_and_undo_a_restore(start, kept, tmp_path):
    proxy = start().ready()
    backup = kept.read()
    said = start("rotate", "--revoke").exits(0).stdout
    assert "Every key is replaced" in said and said.endswith("restart the injected pods, at your own pace.\n")
    new = kept.read()
    assert served(proxy) == member(new) != member(backup) and reaches(new, member(backup), tmp_path)
    assert member(backup, "private_key").splitlines()[2] not in new
    kept.lose_record()
    proxy.wait_until(kept.has_record, "the record")
    kept.overwrite(backup)
    kept.lose_record()
    proxy.wait_until(lambda: member(kept.read()) == member(new) and kept.has_record(), "the repair")
    assert len(proxy.logs(msg="the CA is replaced")) == 1


@slow
@in_file
def test_the_last_four_links_are_kept(start, kept, tmp_path):
    kept.overwrite(SAMPLE)  # which has two
    roots = [member(SAMPLE)]
    for _ in range(5):
        start("rotate", "--revoke", period="1s").exits(0)
        roots.append(member(kept.read()))
    assert [reaches(kept.read(), root, tmp_path) for root in roots[:-1]] == [False, True, True, True, True]


@slow
@in_file
def test_it_works_with_the_ca_store_alone(launch, kept, tmp_path):
    kept.overwrite(SAMPLE)
    command = launch("rotate", "--revoke", **kept.settings)
    command.process.wait(60)
    assert "No signing key was replaced" in command.exits(0).stderr
    assert reaches(kept.read(), member(SAMPLE), tmp_path)


@slow
def test_a_revoked_ca_that_is_restored_only_signs_a_successor(start, kept, tmp_path):
    backup = filled(start, kept)
    start("rotate", "--revoke", period="1s").exits(0)
    kept.overwrite(backup)
    proxy = start().ready()
    assert served(proxy) == member(kept.read()) != member(backup)
    assert reaches(kept.read(), member(backup), tmp_path)
    assert not proxy.logs(msg="the CA is replaced")


@slow
@in_file
def test_a_replica_that_never_saw_the_new_ca_gives_up_the_old_one(start, kept, tmp_path):
    proxy = start().ready()
    backup = kept.read()
    proxy.send_signal(signal.SIGSTOP)
    start("rotate", "--revoke").exits(0)
    kept.overwrite("")
    proxy.send_signal(signal.SIGCONT)
    proxy.wait_until(lambda: proxy.get("/ca.pem").status == 503, "the old CA to go")
    assert served(proxy.ready()) != member(backup) and reaches(kept.read(), member(backup), tmp_path)


@slow
@pytest.mark.parametrize("kept, undo", [("file", "restored"), ("secret", "emptied")], indirect=["kept"])
def test_a_store_that_is_undone_during_the_watch_gets_the_same_ca_again(start, kept, undo):
    backup = filled(start, kept)
    command = start("rotate", "--revoke")
    command.wait_until(lambda: "The new CA is stored" in command.stderr, "the new CA")
    new = kept.read()
    kept.overwrite(backup if undo == "restored" else "")
    kept.lose_record()
    assert "Revoking again" in command.exits(0).stderr
    assert json.loads(kept.read()) == {**json.loads(new), "pending": False} and kept.has_record()


@slow
@in_file
def test_an_empty_store_is_replaced_only_once_a_replica_has_refilled_it(start, kept, tmp_path):
    proxy = start().ready()
    old = served(proxy)
    proxy.send_signal(signal.SIGSTOP)
    kept.overwrite("")
    refused = start("rotate", "--revoke", period="1s").exits(1)
    assert "would cut off the running pods" in refused.stderr and "Every key is replaced" in refused.stdout
    assert not kept.read()
    command = start("rotate", "--revoke", period="6s")
    command.wait_until(lambda: "Waiting for a running replica" in command.stderr, "the wait")
    proxy.send_signal(signal.SIGCONT)
    command.exits(0)
    assert reaches(kept.read(), old, tmp_path)


@slow
@in_secret
def test_a_retry_uses_no_further_link(start, kept, api, store):
    backup = filled(start, kept)
    store.write_text("{")
    assert "The CA is unchanged" in start("rotate", "--revoke").exits(1).stderr and kept.read() == backup
    store.write_text("")

    def fail_afterwards(call):
        api.faults["GET"] = answer(500)
        api.serve_secret(call)
    api.faults["PATCH"] = fail_afterwards
    assert "CA was stored, but not confirmed" in start("rotate", "--revoke", period="1s").exits(1).stderr
    new = kept.read()
    api.faults.clear()
    kept.lose_record()
    assert "An unfinished run made it" in start("rotate", "--revoke", period="1s").exits(0).stdout
    assert json.loads(kept.read()) == {**json.loads(new), "pending": False} and kept.has_record()


@slow
@in_file
def test_a_run_that_was_left_unfinished_long_ago_spares_no_ca(start, kept):
    kept.overwrite(changed(pending=True, revoked_at="2020-01-01T00:00:00Z"))
    start("rotate", "--revoke", period="1s").exits(0)
    assert member(kept.read()) != member(SAMPLE)
