"""Managed keys in a file: the schedule, the format, revoking, and moving in from a key file."""

import fcntl
import json
import os
import time
from datetime import datetime
from pathlib import Path

import jwt
import pytest

from harness.crypto import new_key, pem, public_pem
from harness.gates import GATES, ask
from harness.limits import metric
from harness.proxy import ISSUER, key_id, verify
from harness.support import replace_file

# Its keys were made for this file, and have signed nothing else.
SAMPLE = Path(__file__).with_name("store-version-1.json")


def seconds(text):
    return datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp()


def kids(document):
    return {key["kid"] for key in (document["current"], document["next"], *document["previous"])}


def expiry(token):
    return jwt.decode(token, options={"verify_signature": False})["exp"]


@pytest.mark.parametrize("algorithm", ["ES256", "rs256"])
def test_replicas_that_start_together_agree_on_one_private_store(managed, store, algorithm):
    replicas = [managed(KEY_ALGORITHM=algorithm) for _ in range(3)]
    tokens = [proxy.ready().mint().token for proxy in replicas]
    document = json.loads(store.read_text())
    assert (document["generation"], store.stat().st_mode & 0o777) == (1, 0o600)
    assert {key_id(token) for token in tokens} == {document["current"]["kid"]}
    for proxy in replicas:
        assert proxy.published_keys().keys() == kids(document)
        assert {key["alg"] for key in proxy.published_keys().values()} == {algorithm.upper()}
        assert proxy.verify(tokens[0])["iss"] == ISSUER
        assert "PRIVATE" not in proxy.stderr and document["next"]["private_key"][40:80] not in proxy.stderr
    due = metric(replicas[0], "key_rotation_due_timestamp_seconds")
    assert due == seconds(document["current"]["signs_until"]) == seconds(document["created_at"]) + 3600
    assert due - 3600 <= metric(replicas[0], "key_store_read_timestamp_seconds") <= time.time()


@pytest.mark.slow
def test_no_token_fails_through_rotations(managed):
    """The verifier keeps a key set for a third of the period, and never fetches one for an unknown key."""
    replicas = [managed(period="3s").ready() for _ in range(2)]
    tokens, cache = [], {"at": 0}

    def traffic():
        tokens.append(replicas[len(tokens) % 2].mint().token)
        if time.time() - cache["at"] > 1:
            cache.update(at=time.time(), keys=replicas[len(tokens) % 2].published_keys())
        assert len(cache["keys"]) <= 3
        for token in {key_id(token): token for token in tokens}.values():
            if expiry(token) > time.time() + 0.5:
                verify(token, cache["keys"], ISSUER)
        return len(set(map(key_id, tokens))) == 4
    replicas[0].wait_until(traffic, "three rotations")


def test_the_sample_of_version_1_opens_and_takes_one_step_after_years(managed, store):
    sample = json.loads(SAMPLE.read_text())
    replace_file(store, b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n")).chmod(0o644)
    started = int(time.time())
    proxy = managed().ready()
    proxy.wait_log("chmod 600")
    after = json.loads(store.read_text())
    assert key_id(proxy.mint().token) == sample["next"]["kid"]
    assert [key["kid"] for key in after["previous"]] == [
        sample["previous"][0]["kid"], sample["current"]["kid"]]
    assert (after["generation"], after["revoked_at"]) == (sample["generation"] + 1, sample["revoked_at"])
    assert started + 3600 <= seconds(after["current"]["signs_until"]) <= time.time() + 3600


def test_no_token_outlives_its_key_when_the_period_is_raised(managed, store):
    managed(period="2m").ready().stop()
    token = managed(period="24h").ready().mint().token
    assert expiry(token) == seconds(json.loads(store.read_text())["current"]["published_until"]) - 20


@pytest.mark.parametrize("damage, cause", [
    (lambda text: text[:-200], "not a JSON object"), (lambda text: "{}", "no version"),
    (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade the proxy"),
    (lambda text: text.replace("PRIVATE KEY-----\\nMIG", "PRIVATE KEY-----\\nXIG"), "private_key"),
    (lambda text: text.replace('"next"', '"extra": 1, "next"'), "unknown member"),
])
def test_a_store_that_cannot_be_read_is_never_overwritten(managed, store, damage, cause):
    damaged = damage(SAMPLE.read_text())
    replace_file(store, damaged)
    proxy = managed()
    line = proxy.wait_retries("signer", 2)[0]
    assert line["level"] == "ERROR" and cause in line["error"] and "MIG" not in proxy.stderr
    assert proxy.mint().refusal == (503, "signer_unavailable")
    assert cause in managed("rotate", "--revoke").exits(1).stderr
    assert store.read_text() == damaged
    replace_file(store, "\n")
    assert proxy.ready().mint().token


def test_a_removed_or_restored_file_is_written_back(managed, store):
    proxy = managed(period="12s").ready()
    held = store.read_text()
    for undo in (store.unlink, lambda: replace_file(store, "")):
        undo()
        proxy.wait_until(lambda: store.exists() and store.read_text() == held, "the keys to return")
    proxy.wait_log("key store repaired", level="WARN")


def test_keys_of_a_second_history_stay_published(managed, store, tmp_path):
    first = managed(period="30s").ready()
    second = managed(period="30s", KEY_STORE=tmp_path / "other.json").ready()
    tokens = first.mint().token, second.mint().token
    second.stop()
    (tmp_path / "other.json").replace(store)
    first.wait_until(lambda: set(map(key_id, tokens)) <= first.published_keys().keys(), "both keys")
    assert [first.verify(token)["iss"] for token in tokens] == [ISSUER, ISSUER]


@pytest.mark.slow
def test_revoking_replaces_every_key_and_no_backup_undoes_it(managed, store, tmp_path):
    proxy = managed(TRUST_FILE=replace_file(tmp_path / "trust.json", json.dumps({"gates": GATES})),
                    ALLOW_ANONYMOUS="true", TOKEN_SCOPES="read", period="12s").ready()
    backup, leaked = store.read_text(), proxy.mint().token
    assert ask(proxy, leaked).status == 200
    assert "every token in use invalid" in managed("rotate").exits(2).stderr
    assert store.read_text() == backup

    said = managed("rotate", "--revoke", period="12s").exits(0).stdout
    revoked = store.read_text()
    new = kids(json.loads(revoked))
    assert not new & kids(json.loads(backup))
    proxy.wait_until(lambda: proxy.published_keys().keys() == new, "the new keys")
    assert (ask(proxy, leaked).status, ask(proxy, proxy.mint().token).status) == (401, 200)
    assert key_id(proxy.mint().token) in said and "EMPTY" not in said
    other = tmp_path / "typo.json"
    assert "No such file" in managed("rotate", "--revoke", KEY_STORE=other).exits(2).stderr
    assert not other.exists()
    other.touch()
    assert "was EMPTY" in managed("rotate", "--revoke", KEY_STORE=other, period="2s").exits(0).stdout

    def written_back():
        assert proxy.published_keys().keys() == new
        return store.read_text() == revoked
    replace_file(store, backup)
    proxy.wait_until(written_back, "the revocation to be written back")


@pytest.mark.slow
def test_revoking_follows_a_link_and_keeps_the_stores_algorithm_and_period(managed, launch, store, tmp_path):
    managed(period="18s", KEY_ALGORITHM="RS256").ready().stop()
    before = kids(json.loads(store.read_text()))
    (tmp_path / "link").symlink_to(store)
    launch("rotate", "--revoke", KEY_STORE=tmp_path / "link").exits(0)
    proxy = managed(period="6s").ready()
    assert not before & proxy.published_keys().keys()
    assert {key["alg"] for key in proxy.published_keys().values()} == {"RS256"}
    document = json.loads(store.read_text())
    assert metric(proxy, "key_rotation_due_timestamp_seconds") == seconds(document["revoked_at"]) + 18
    assert proxy.get("/.well-known/jwks.json").headers["Cache-Control"] == "public, max-age=2"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_the_store_to_its_owner(managed, store):
    managed(period="2s").ready().stop()
    os.chown(store, 1234, 1234)
    managed("rotate", "--revoke", period="2s").exits(0)
    assert {path.stat().st_uid for path in store.parent.glob("keys.json*")} == {1234}


def test_the_draft_of_a_killed_writer_is_removed(managed, store):
    draft = replace_file(store.with_name(".draft-" + store.name), SAMPLE.read_bytes())
    managed().ready()
    assert not draft.exists()


def test_a_held_lock_blocks_the_write_and_not_the_loop(managed, store):
    with open(f"{store}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        proxy = managed()
        assert proxy.probe("/livez").status == 200 and not proxy.retries("signer")
        proxy.wait_log("another process holds it")
        assert proxy.get("/.well-known/jwks.json").status == 503 and not store.exists()
    proxy.ready()


@pytest.mark.slow
def test_moving_from_a_key_file_fails_no_token(key_proxy, managed, key_file, store):
    retired = new_key()
    replace_file(key_file, key_file.read_bytes() + public_pem(retired))
    old = key_proxy(TOKEN_TTL="3s").ready()
    before = old.mint().token
    new = managed(period="3s", KEY_IMPORT_FILE=key_file).ready()
    assert old.published_keys().keys() < new.published_keys().keys()
    assert new.verify(before) and old.verify(new.mint().token)

    later = managed(period="3s").ready()
    later.wait_until(lambda: key_id(later.mint().token) != key_id(before), "the first rotation")
    assert key_id(before) in later.published_keys()
    other = replace_file(key_file.with_name("other.pem"), pem(new_key()))
    managed(period="3s", KEY_IMPORT_FILE=other).wait_log("KEY_IMPORT_FILE: it is ignored")


def test_check_changes_nothing(managed, store, tmp_path):
    assert "is empty, and the proxy will fill it" in managed("check").exits(0).stdout
    assert not list(tmp_path.glob("keys.json*"))
    replace_file(store, SAMPLE.read_bytes())
    assert json.loads(store.read_text())["current"]["kid"] in managed("check").exits(0).stdout
    assert store.read_bytes() == SAMPLE.read_bytes()
    assert "directory must exist" in managed("check", KEY_STORE=tmp_path / "no/keys.json").exits(1).stdout


@pytest.mark.parametrize("settings, words", [
    ({"TOKEN_TTL": "61m"}, "longer than KEY_ROTATION (1h)"),
    ({"KEY_ROTATION": "10m", "TOKEN_TTL": None}, "its default is 1h"),
    ({"KEY_ROTATION": "7d"}, "write 24h for a day"), ({"KEY_ALGORITHM": "HS256"}, "neither ES256 nor RS256"),
    ({"TRANSIT_KEY": "k"}, "choose one signer"), ({"TOKEN_ISSUER": None}, "KEY_STORE needs it"),
    ({"KEY_STORE": "secret:ns/keys"}, "no namespace"), ({"KEY_STORE": "secret/keys"}, "write secret:NAME"),
    ({"KEY_STORE": "secrets:keys"}, "write secret:NAME"), ({"KEY_STORE": '"secret:keys"'}, "in quotes"),
    ({"KEY_STORE": "Secret: keys"}, "only in a Kubernetes pod"),
    ({"KEY_STORE": "k.json", "TOKEN_FILE": "./k.json"}, "would be overwritten"),
])
def test_configuration_errors(managed, settings, words):
    assert words in managed(**settings).exits(2).stderr


def test_a_rule_may_not_outlast_the_period(managed, trust_file, idp):
    path = trust_file.write([idp.entry()], [idp.rule(ttl="2h")])
    assert "rules[0].ttl: it is longer than KEY_ROTATION" in managed(TRUST_FILE=path).exits(2).stderr
