"""Managed keys in a Secret, and the issuer in-cluster, with an API server that fails on request."""

import itertools
import json
import signal
import time

import pytest

from harness.api_server import CLUSTER_ISSUER
from harness.crypto import Authority
from harness.gates import GATES, ask
from harness.proxy import key_id
from harness.standin import Drop, Gate, answer, hang
from harness.support import replace_file
from harness.trust import QUICK_RETRIES, bearer, explain

pytestmark = pytest.mark.libraries

IN_CLUSTER = {"url": "in-cluster", "audiences": ["token-issuer"]}


@pytest.fixture
def in_pod(managed, api):
    api.created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return lambda *arguments, **settings: managed(
        *arguments, **{"KEY_STORE": "secret:keys", **api.settings, **settings})


def test_the_loser_of_a_race_reads_again_and_publishes_nothing_of_its_own(in_pod, api):
    api.faults["PATCH"] = held = Gate(api.serve_secret)
    replicas = [in_pod(), in_pod()]
    held.wait_held(2)
    assert [proxy.get("/.well-known/jwks.json").status for proxy in replicas] == [503, 503]
    held.open()
    assert {key_id(proxy.ready().mint().token) for proxy in replicas} == {api.store["current"]["kid"]}
    assert api.store["generation"] == 1 and not any(proxy.retries("signer") for proxy in replicas)


def test_a_write_whose_reply_is_lost_is_found_by_the_next_read(in_pod, api):
    def lose_reply(call):
        api.apply(call)
        raise Drop()
    api.faults["PATCH"] = lose_reply
    assert key_id(in_pod().ready().mint().token) == api.store["current"]["kid"]
    assert len(api.patches) == 1


@pytest.mark.parametrize("method, status, words", [
    ("GET", 401, "refuses the token"), ("GET", 403, "may not get the Secret auth/keys"),
    ("GET", 404, "does not exist"), ("GET", 200, "not a Secret"), ("GET", 400, "HTTP 400"),
    ("PATCH", 403, "may not patch"), ("PATCH", 422, "must not be immutable"),
])
def test_a_refusal_says_its_fix_repeats_no_message_and_is_retried(in_pod, api, method, status, words):
    api.faults[method] = answer(status, {"kind": "Status", "message": "quoted-private-key"})
    proxy = in_pod()
    line = proxy.wait_retries("signer", 2)[0]
    assert line["level"] == "ERROR" and words in line["error"]
    assert words in in_pod("check").exits(1).stdout
    assert "quoted-private-key" not in proxy.stderr + proxy.probe("/statusz").text
    api.faults.clear()
    assert proxy.ready().mint().token


def test_an_untrusted_server_ends_the_process_and_gets_no_token(in_pod, api, tmp_path):
    replace_file(api.credentials / "ca.crt", Authority(tmp_path).file.read_bytes())
    assert "certificate" in in_pod().exits(1).logs(level="ERROR")[-1]["error"]
    assert not api.calls


def test_without_the_pods_files_the_fix_is_named(in_pod, tmp_path):
    assert "automountServiceAccountToken" in in_pod(KUBERNETES_CREDENTIALS_DIR=tmp_path).exits(2).stderr


@pytest.mark.slow
def test_an_old_empty_secret_is_left_to_the_replicas_that_run(in_pod, api):
    running = in_pod(period="30s").ready()
    kid = key_id(running.mint().token)
    api.created = "2020-01-01T00:00:00Z"
    api.faults["PATCH"] = answer(500)
    api.overwrite(None)
    new = in_pod(period="30s")
    new.wait_log("in case a running replica writes its keys back")
    api.faults.clear()
    assert key_id(new.ready().mint().token) == kid
    assert not new.logs(msg="key store written")


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["kubectl", "backup"])
def test_a_new_replica_does_not_take_up_a_restored_key(in_pod, api, tool):
    running = in_pod(period="12s").ready()
    backup, leaked = api.text, key_id(running.mint().token)
    in_pod("rotate", "--revoke", period="12s").exits(0)
    running.wait_log(msg="all earlier keys are revoked")
    api.faults["PATCH"] = answer(500)
    api.overwrite(backup)
    api.annotations.clear()
    if tool == "backup":
        api.writers[0].update(manager="token-issuer-proxy", time="2020-01-01T00:00:00Z")
    new = in_pod(period="12s")
    new.wait_log("may have been emptied or restored")
    api.faults.clear()
    assert leaked not in new.ready().published_keys() and leaked not in new.stderr


def test_an_old_empty_secret_is_filled_after_two_reads(in_pod, api):
    api.created = "2020-01-01T00:00:00Z"
    proxy = in_pod(period="3s").ready()
    assert [call.method for call in api.calls[:3]] == ["GET"] * 3 and proxy.mint().token


@pytest.mark.slow
@pytest.mark.parametrize("every, restored", [(3, False), (2, False), (3, True)])
def test_reads_that_fail_now_and_then_do_not_keep_a_new_replica_waiting(in_pod, api, every, restored):
    if restored:
        in_pod(period="6s").ready().stop()
        api.overwrite(api.text)
    api.created = "2020-01-01T00:00:00Z"
    reads = itertools.count(1)
    api.faults["GET"] = lambda call: api.serve_secret(call) if next(reads) % every else call.reply(500)
    assert in_pod(period="6s").ready().mint().token


@pytest.mark.slow
def test_after_too_long_without_a_read_it_neither_signs_nor_admits(in_pod, api, tmp_path):
    proxy = in_pod(period="4s", TRUST_FILE=replace_file(tmp_path / "t.json", json.dumps({"gates": GATES})),
                   ALLOW_ANONYMOUS="true", TOKEN_SCOPES="read").ready()
    api.faults["GET"] = answer(503)
    proxy.wait_retries("signer")
    token = proxy.mint().token
    assert (ask(proxy, token).status, proxy.probe().status) == (200, 200)
    proxy.unready()
    assert (ask(proxy, token).status, proxy.mint().status) == (503, 503)
    api.renew_pod_token()
    api.faults.clear()
    assert ask(proxy.ready(), proxy.mint().token).status == 200


@pytest.mark.slow
def test_a_key_that_cannot_be_replaced_signs_on_until_it_would_be_dropped(in_pod, api):
    proxy = in_pod(period="2s").ready()
    api.faults["PATCH"] = answer(403)
    proxy.wait_log("may not patch", level="ERROR", msg="keys not rotated; the current one signs on")
    assert key_id(proxy.mint().token) == api.store["current"]["kid"]
    assert proxy.unready().mint().status == 503
    api.faults.clear()
    assert proxy.ready().mint().token


def test_a_gate_reads_the_store_for_a_key_that_it_does_not_know(in_pod, api, tmp_path):
    proxy = in_pod(TRUST_FILE=replace_file(tmp_path / "t.json", json.dumps({"gates": GATES}))).ready()
    command = in_pod("rotate", "--revoke")
    command.wait_until(lambda: api.store["revoked_at"], "the new keys")
    command.send_signal()
    command.exits(-signal.SIGTERM)
    assert ask(proxy, in_pod(TOKEN_SCOPES="read").ready().mint().token).status == 200


@pytest.mark.parametrize("status, message, words", [
    (400, 'admission webhook "a.test" denied the request: ', "admission webhook"),
    (403, 'admission webhook "a.test" denied the request: ', "admission webhook"),
    (409, 'admission webhook "a.test" denied the request: ', "admission webhook"),
    (500, 'Internal error occurred: failed calling webhook "a.test": ', "does not answer"),
    (403, "ValidatingAdmissionPolicy 'a' with binding 'b' denied request: ", "admission policy"),
    (422, "ValidatingAdmissionPolicy 'a' with binding 'b' denied request: ", "admission policy"),
    (403, 'secrets "keys" is forbidden: exceeded quota: ', "ResourceQuota"),
])
def test_a_refusal_by_admission_is_named_and_not_quoted(in_pod, api, status, message, words):
    api.faults["PATCH"] = answer(status, {"kind": "Status", "message": message + "quoted-private-key"})
    said = in_pod("check").exits(1).stdout
    assert words in said and "Role" not in said and "quoted-private-key" not in said


@pytest.mark.slow
def test_a_revocation_that_cannot_be_read_back_ends_soon(in_pod, api):
    def store_and_hang(call):
        api.faults["GET"] = hang
        api.serve_secret(call)
    api.faults["PATCH"] = store_and_hang
    assert "stored, but not confirmed" in in_pod("rotate", "--revoke", period="6s").exits(1).stderr
    assert len(api.calls) == 3


@pytest.mark.slow
def test_slow_reads_count_towards_the_watch_of_a_revocation(in_pod, api):
    api.faults["GET"] = lambda call: (time.sleep(1), api.serve_secret(call))
    in_pod("rotate", "--revoke", period="6s").exits(0)
    assert 3 < len(api.calls) < 10


# The issuer in-cluster


@pytest.fixture
def cluster_file(tmp_path):
    def write(**sections):
        rule = {"issuer": "in-cluster", "claims": {"iss": "in-cluster", "sub": "*"}, "scopes": ["read"]}
        test = {"claims": {"iss": "in-cluster", "sub": "alice"}, "expect": {"scopes": ["read"]}}
        document = {"issuers": [IN_CLUSTER], "rules": [rule], "tests": [test], **sections}
        return replace_file(tmp_path / "trust.json", json.dumps(document))
    return write


def test_in_cluster_is_the_issuer_of_the_pods_own_token(key_proxy, api, cluster_file):
    path = cluster_file(deny=[{"claims": {"iss": "in-cluster", "sub": "eve"}}],
                        revoked=[{"claims": {"idp": "in-cluster", "sub": "mallory"}}])
    proxy = key_proxy(TRUST_FILE=path, **api.settings, **QUICK_RETRIES).ready()
    assert proxy.verify(bearer(proxy, api.token()).token)["idp"] == CLUSTER_ISSUER
    assert [bearer(proxy, api.token(**claims)).status for claims in
            ({"sub": "eve"}, {"sub": "mallory"}, {"iss": "in-cluster"}, {"aud": "api-server"})] == [
                403, 403, 401, 401]
    assert explain(api.token(), TRUST_FILE=path, **api.settings)[0] == 0

    cluster_file(rules=[{}])  # a bad file that still lists the issuer does not cut it off
    proxy.wait_log("file not reloaded")
    assert bearer(proxy, api.token()).status == 200


def test_the_test_command_needs_no_cluster_and_the_server_does(launch, key_proxy, cluster_file):
    launch("test", cluster_file()).exits(0)
    assert "only in a Kubernetes pod" in key_proxy(TRUST_FILE=cluster_file()).exits(2).stderr


@pytest.mark.parametrize("issuers, words", [
    ([{**IN_CLUSTER, "ca_file": "/ca"}], "uses the pod's own"),
    ([{**IN_CLUSTER, "url": "In-Cluster"}], "lower case"),
])
def test_in_cluster_errors(key_proxy, api, cluster_file, issuers, words):
    assert words in key_proxy(TRUST_FILE=cluster_file(issuers=issuers), **api.settings).exits(2).stderr


def test_a_pattern_that_would_match_only_in_tests_is_an_error(key_proxy, api, cluster_file):
    path = cluster_file(deny=[{"claims": {"iss": "in-*", "sub": "eve"}}])
    assert "not its real name" in key_proxy(TRUST_FILE=path, **api.settings).exits(2).stderr


@pytest.mark.parametrize("section, claim", [("deny", "iss"), ("revoked", "idp"), ("revoked", "/act/iss")])
def test_an_entry_that_outlives_the_name_is_an_error(launch, cluster_file, section, claim):
    entries = [{"claims": {"sub": "in-cluster"}}, {"claims": {claim: ["other", "in-cluster"], "sub": "eve"}}]
    rule = {"issuer": CLUSTER_ISSUER, "claims": {"sub": "*"}, "scopes": ["read"]}
    path = cluster_file(issuers=[{**IN_CLUSTER, "url": CLUSTER_ISSUER}], rules=[rule], tests=[],
                        **{section: entries})
    ended = launch("test", path).exits(2)
    assert f"{section}[1].claims: no issuer is called in-cluster" in ended.stdout + ended.stderr


def test_beside_a_source_of_keys_it_is_only_a_name(key_proxy, api, idp, cluster_file):
    path = cluster_file(issuers=[{**IN_CLUSTER, "jwks_url": idp.url + "/keys"}])
    proxy = key_proxy(TRUST_FILE=path, **api.settings).ready()
    assert [bearer(proxy, token).status for token in (idp.token(iss="in-cluster"), api.token())] == [200, 401]
