"""`revoked`, and what `explain` and a file's tests say of gates."""

import json
import subprocess
import threading
import time
from datetime import datetime, timezone

import pytest

from harness.client import encode_request
from harness.gates import GATES, Gated, ask, passed_token
from harness.proxy import BINARY, ISSUER
from harness.support import replace_file
from harness.trust import bearer, explain


def stamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def test_one_token_is_taken_back(gated, idp):
    gate = gated()
    proxy = gate.proxy
    leaked, other = (bearer(proxy, idp.token()).token for _ in range(2))
    assert ask(proxy, leaked).status == 200
    jti = proxy.verify(leaked)["jti"]
    gate.change(revoked=[{"name": "leak", "claims": {"jti": jti}}])
    assert ask(proxy, leaked).refusal == (401, "invalid_token")
    assert ask(proxy, other).status == 200
    proxy.wait_log(msg="token refused", reason="revoked", revoked="leak", shown_jti=jti)


@pytest.mark.parametrize("named", ["alice", "corp:alice", "robot"])
def test_a_caller_is_taken_back_under_any_of_its_names(gated, idp, named):
    gate = gated(issuers=[idp.entry(subject_prefix="corp:")], rules=[idp.rule(subject="robot")])
    callers = idp.token()
    ours = passed_token(ask(gate.proxy, callers))
    gate.change(revoked=[{"claims": {"sub": named}}])
    assert [ask(gate.proxy, token).status for token in (ours, callers)] == [401, 401]
    assert bearer(gate.proxy, callers).status == 403


def test_a_caller_is_taken_back_though_its_issuer_is_removed(gated, idp):
    gate = gated(issuers=[idp.entry(subject_prefix="corp:")], rules=[idp.rule(subject="robot")])
    ours = passed_token(ask(gate.proxy, idp.token()))
    gate.change(issuers=[], rules=[], revoked=[{"claims": {"sub": "corp:bob"}}])
    assert ask(gate.proxy, ours).status == 200
    for named in ("corp:alice", "corp:*"):
        gate.change(revoked=[{"claims": {"sub": named}}])
        assert ask(gate.proxy, ours).status == 401


@pytest.mark.parametrize("event, status", [("revocation", 401), ("expiry", 401), ("reload", 200)])
def test_a_token_that_was_slow_to_sign_is_judged_again(transit_proxy, transit, relay, tmp_path, idp, own,
                                                       event, status):
    gate = Gated(lambda **settings: transit_proxy(transit, VAULT_ADDR=relay.url, **settings),
                 tmp_path / "trust.json", idp)
    proxy, released = gate.proxy.ready(), threading.Event()
    relay.once("/sign/", lambda call: released.wait() and relay.forward(call))
    expiry = int(time.time()) + (3 if event == "expiry" else 600)
    shown = {"Authorization": f"Bearer {idp.token(exp=expiry)}"}
    waiting = [own(proxy.connect()).send(encode_request("GET", "/auth/reports", None, shown)) for _ in "12"]
    proxy.wait_until(lambda: relay.calls_to("/sign/"), "the call to Vault")
    if event == "expiry":
        proxy.wait_until(lambda: time.time() > expiry, "the expiry")
    else:
        gate.change(revoked=[{"claims": {"sub": "alice" if event == "revocation" else "bob"}}])
    released.set()
    replies = [connection.receive() for connection in waiting]
    assert [reply.status for reply in replies] == [status, status]
    if status == 200:
        assert {(proxy.verify(passed_token(each))["sub"], each.headers["X-Auth-Scopes"])
                for each in replies} == {("alice", "read")}


def test_a_token_file_is_renewed_when_its_token_is_revoked(gated, tmp_path):
    path = tmp_path / "token"
    gate = gated({"TOKEN_FILE": path, "TOKEN_SCOPES": "read"})
    gate.change(revoked=[{"claims": {"jti": gate.proxy.verify(path.read_text())["jti"]}}])
    gate.proxy.wait_until(lambda: ask(gate.proxy, path.read_text()).status == 200, "a new token")


def test_a_revocation_may_name_the_callers_issuer_as_iss(gated, idp):
    gate = gated()
    token = bearer(gate.proxy, idp.token()).token
    gate.change(revoked=[{"claims": {"iss": idp.issuer}}])
    assert (ask(gate.proxy, token).status, bearer(gate.proxy, idp.token()).status) == (401, 403)


def test_issued_before_spares_later_tokens(gated, idp):
    gate = gated()
    proxy = gate.proxy
    old = bearer(proxy, idp.token()).token
    issued_at = proxy.verify(old)["iat"]
    gate.change(revoked=[{"claims": {"sub": "alice"}, "issued_before": stamp(issued_at)}])
    assert ask(proxy, old).status == 200
    gate.change(revoked=[{"claims": {"sub": "alice"}, "issued_before": stamp(issued_at + 1)}])
    assert ask(proxy, old).status == 401
    new = proxy.wait_until(lambda: bearer(proxy, idp.token()).json.get("value"), "the next second")
    assert ask(proxy, new).status == 200


def test_a_revoked_token_of_ours_buys_no_other(gated, idp, tmp_path):
    gate = gated()
    ours = bearer(gate.proxy, idp.token()).token
    keys = replace_file(tmp_path / "keys.json", gate.proxy.get("/.well-known/jwks.json").body)
    gate.change(issuers=[{"url": ISSUER, "audiences": ["api"], "jwks_file": str(keys)}],
                rules=[idp.rule(issuer=ISSUER)])
    gate.proxy.wait_until(lambda: bearer(gate.proxy, ours).status == 200, "our own keys")
    gate.change(revoked=[{"claims": {"jti": gate.proxy.verify(ours)["jti"]}}])
    assert bearer(gate.proxy, ours).refusal == (401, "invalid_token")


def test_explain_agrees_with_the_gate(gated, idp):
    gate = gated()
    narrow, leaked = (bearer(gate.proxy, idp.token(), {"scopes": ["read"]}).token for _ in range(2))
    gate.change(revoked=[{"name": "leak", "claims": {"jti": gate.proxy.verify(leaked)["jti"]}}])

    for token, name, words in [(narrow, "reports", "gets a new token"), (narrow, "admin", '"write"'),
                               (leaked, "reports", "revocation leak"), (idp.token(), "admin", "write"),
                               (idp.token(sub="eve"), "reports", "eve")]:
        code, said = explain(token, "--gate", name, **gate.proxy.settings)
        assert code == (ask(gate.proxy, token, name).status != 200), said
        assert words in said
    code, said = explain(narrow, "--gate", "nowhere", **gate.proxy.settings)
    assert code == 2 and "no gate named nowhere" in said


def test_explain_says_that_our_own_token_needs_the_servers_settings(gated, idp):
    proxy = gated().proxy
    code, said = explain(bearer(proxy, idp.token()).token, "--gate", "reports",
                         TRUST_FILE=proxy.settings["TRUST_FILE"])
    assert code == 1
    assert "run this with the server's TOKEN_ISSUER and signer" in said


def test_a_test_may_name_a_gate_and_never_blocks_a_revocation(gated, idp, tmp_path):
    def case(gate, expect):
        return {"claims": {"iss": idp.issuer, "sub": "alice"}, "request": {"gate": gate}, "expect": expect}

    def run(*tests):
        path = replace_file(tmp_path / "tested.json", json.dumps({**document, "tests": tests}))
        return subprocess.run([BINARY, "test", path], capture_output=True).returncode
    document = {"issuers": [idp.entry()], "rules": [idp.rule(audiences=["api", "console"])],
                "gates": [*GATES, {"name": "root", "scopes": ["root"], "audiences": ["api"]}]}
    admitted = case("admin", {"scopes": ["read", "write"]})
    assert run(admitted, case("root", "refused")) == 0
    assert run(case("admin", "refused")) == run(case("root", {})) == 1
    assert run(case("nowhere", "refused")) == 2

    gate = gated(**document, tests=[admitted])
    gate.change(revoked=[{"claims": {"sub": "alice"}}])
    assert ask(gate.proxy, idp.token()).status == 401
    gate.proxy.wait_log("tests[0]", level="WARN")
