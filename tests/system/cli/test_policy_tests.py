"""The tests in a trust file: at start, at a reload, and under the `test` command."""

import json

import pytest

from harness.support import ROOT, replace_file
from harness.trust import bearer, resolved

DENY = [{"name": "stop", "claims": {"sub": "alice"}}]


@pytest.fixture
def write(idp, tmp_path):
    def write_file(expect, sub="alice", request=None, rule=None, deny=(), name="trust.json"):
        test = {"name": "mine", "claims": {"iss": idp.issuer, "sub": sub}, "request": request or {},
                "expect": expect}
        rules = [idp.rule(name="staff", **(rule or {}))]
        content = {"issuers": [idp.entry()], "rules": rules, "deny": deny, "tests": [test]}
        return replace_file(tmp_path / name, "\ufeff" + json.dumps(content) + "\r\n")
    return write_file


def test_failure_shows_its_name_what_it_expected_what_it_got_and_why(launch, write):
    path = write({"rule": "staff"}, sub="bob")
    assert launch("test", path).exits(1).stdout.splitlines() == [
        f'{path}: tests[0] "mine" failed',
        "  expected: a token by rule staff",
        "  got: refused: the token is valid, but no rule matches",
        '  why: rule staff does not match: the claim sub is "bob", and must be "alice"',
        f"{path}: the file is valid; tests: 0 passed, 1 failed",
    ]


@pytest.mark.parametrize("expect, changes, code, said", [
    ({"subject": "alice", "scopes": ["write", "read"]}, {}, 0, "1 passed, 0 failed"),
    ({"rule": "staff"}, {"rule": {"scopes": None, "role": "admin"}}, 0, "1 passed"),
    ("refused", {}, 1, "expected: a refusal"),
    ({"rule": "other"}, {}, 1, "no rule is named other"),
    ({"subject": "bob"}, {}, 1, "expected: subject bob"),
    ({"scopes": ["read"]}, {}, 1, "expected: scopes read"),
    ({"audiences": ["b"]}, {"rule": {"audiences": ["a"]}}, 1, "expected: audiences b"),
    ({"claims": {"a": 2}}, {"rule": {"add_claims": {"a": 1}}}, 1, "expected: claim a: 2"),
    ("refused", {"request": {"audiences": ["a"]}}, 1, "name them there"),
    ({}, {"deny": DENY}, 1, "the deny entry stop matches"),
    ("granted", {}, 2, "tests[0].expect: it must be"),
])
def test_command_exits_by_the_outcome(launch, write, idp, expect, changes, code, said):
    run = launch("test", write(expect, **changes)).exits(code)
    assert said in (run.stderr if code == 2 else run.stdout)
    assert idp.connections == 0


def test_command_reads_every_file_and_exits_by_the_worst(launch, write):
    run = launch("test", write("refused", name="a.json"), "absent.json", write({})).exits(2)
    assert "absent.json" in run.stderr and "1 failed" in run.stdout and "1 passed" in run.stdout
    assert "name a trust file" in launch("test").exits(2).stderr


def test_example_in_the_manual_passes(launch, tmp_path):
    example = (ROOT / "docs/rules.md").read_text().split("```json")[1].split("```")[0]
    assert "1 passed" in launch("test", replace_file(tmp_path / "example.json", example)).exits(0).stdout


def test_failure_stops_the_start_unless_a_deny_entry_causes_it(key_proxy, write):
    assert "mine" in key_proxy(TRUST_FILE=write("refused")).exits(2).stderr
    key_proxy(TRUST_FILE=write({}, deny=DENY)).ready().wait_log("mine", level="WARN")


def test_failure_stops_a_reload_unless_a_deny_entry_causes_it(key_proxy, write, idp):
    proxy = resolved(key_proxy(TRUST_FILE=write({})), idp)
    write({}, rule={"claims": {"sub": "bob"}})
    proxy.wait_log("mine", level="ERROR")
    assert [bearer(proxy, idp.token(sub=sub)).status for sub in ("alice", "bob")] == [200, 403]
    write({}, deny=DENY)
    proxy.wait_log("mine", level="WARN")
    assert bearer(proxy, idp.token()).status == 403


def test_a_failure_is_told_briefly_however_long_its_parts(launch, write):
    scopes = [f"scope-{number}" for number in range(9000)]
    assert len(launch("test", write({"scopes": scopes})).exits(1).stdout) < 5000


def test_tests_that_would_hold_up_a_reload_are_an_error(launch, idp, tmp_path):
    content = {"issuers": [idp.entry()], "rules": [idp.rule(claims={"g": [f"*z{n}" for n in range(5000)]})],
               "tests": [{"claims": {"iss": idp.issuer, "g": ["a"] * 100}, "expect": "refused"}] * 30}
    path = replace_file(tmp_path / "t.json", json.dumps(content))
    assert "tests[23]: the tests up to this one are too much work" in launch("test", path).exits(2).stderr


@pytest.mark.parametrize("time, code", [
    ("26-12-29T10:00:00Z", 2), ("2026-02-31T10:00:00Z", 2), ("0026-12-29T10:00:00Z", 2),
    ("2026-12-29T10:00:00+99:00", 2), ("1926-12-29T10:00:00Z", 0), ("1970-01-01T00:00:00Z", 0),
])
def test_a_time_that_can_revoke_nothing_is_named(launch, tmp_path, time, code):
    revoked = [{"issued_before": "2026-01-02T03:04:05Z"}, {"issued_before": time}]
    ended = launch("test", replace_file(tmp_path / "t.json", json.dumps({"revoked": revoked}))).exits(code)
    assert "revoked[1].issued_before: " in (ended.stderr if code else ended.stdout)
