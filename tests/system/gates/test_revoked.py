"""`revoked`, and what `explain` and a file's tests say of gates."""

import json
import subprocess
from datetime import datetime, timezone

import pytest

from harness.gates import GATES, ask, passed_token
from harness.proxy import BINARY, ISSUER
from harness.support import replace_file
from harness.trust import bearer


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

    def explain(token, name):
        return subprocess.run([BINARY, "explain", "--gate", name], input=token, env=gate.proxy.settings,
                              text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    for token, name, words in [(narrow, "reports", "passed on as it is"), (narrow, "admin", '"write"'),
                               (leaked, "reports", "revocation leak"), (idp.token(), "admin", "write"),
                               (idp.token(sub="eve"), "reports", "eve")]:
        result = explain(token, name)
        assert result.returncode == (ask(gate.proxy, token, name).status != 200), result.stdout
        assert words in result.stdout
    unknown = explain(narrow, "nowhere")
    assert unknown.returncode == 2 and "no gate named nowhere" in unknown.stdout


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
