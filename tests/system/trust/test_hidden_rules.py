"""`test` and the load name the rule that can never match, and the real reason why a test fails."""

import json

import pytest

from harness.support import replace_file

ISSUER = "https://login.test"


def rule(claims, **more):
    return {"issuer": ISSUER, "claims": claims, "scopes": ["read"], **more}


@pytest.fixture
def run(launch, tmp_path):
    def run_test(rules, code=0, **sections):
        document = {"issuers": [{"url": ISSUER, "audiences": ["a"]}], "rules": rules, **sections}
        return launch("test", replace_file(tmp_path / "t.json", json.dumps(document))).exits(code).stdout
    return run_test


@pytest.mark.parametrize("first, later, hidden", [
    ({"sub": "shop/*"}, {"sub": "shop/checkout"}, True),
    ({"sub": "a"}, {"env": "prod", "sub": "a"}, True),
    ({"sub": ["a*", "*z"]}, {"sub": ["ab*c", "yz"]}, True),
    ({"admin": True, "n": [1, 2]}, {"admin": True, "n": 2}, True),
    ({"scope": {"word": "a*"}}, {"scope": {"word": "ab"}}, True),
    ({"sub": "shop/checkout"}, {"sub": "shop/*"}, False),
    ({"sub": "a*"}, {"sub": ["ab", "b"]}, False),
    ({"sub": "*", "env": "prod"}, {"sub": "a"}, False),
    ({"n": "*"}, {"n": 1}, False),
    ({"email": "*"}, {"email": "a@b", "email_verified": False}, False),
])
def test_a_hidden_rule_is_named(run, first, later, hidden):
    said = run([rule(first, name="wide"), rule(later, name="narrow")])
    assert ("rule narrow can never match, since the earlier rule wide" in said) == hidden
    assert "warning" not in run([rule(first, **{"continue": True}), rule(later)])


def test_the_last_of_the_most_rules_is_found(run):
    rules = [rule({"sub": f"team-{n}:*"}) for n in range(9999)]
    assert "rules[9999]: " in run([*rules, rule({"sub": "team-9998:job"})])


def test_a_mistyped_test_does_not_blame_a_revocation(run):
    test = {"claims": {"iss": ISSUER, "sub": "a"}, "expect": {"scopes": ["raed"]}}
    said = run([rule({"sub": "*"})], 1, revoked=[{"claims": {"sub": "a"}}], tests=[test])
    assert "expected: scopes raed" in said and "revocation" not in said
