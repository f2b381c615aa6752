"""The trust file's JSON Schema says what the parser does, and never refuses a file that the parser takes."""

import copy
import functools
import json
import operator
import random
import re
import subprocess

import pytest
from jsonschema import Draft7Validator

from harness.proxy import BINARY
from harness.support import ROOT

SCHEMA = json.loads((ROOT / "schema/trust-file.schema.json").read_text())
VALIDATOR = Draft7Validator(SCHEMA)
URL = "https://a.example"
ABSENT = object()

FILE = {
    "$schema": "trust-file.schema.json", "description": "",
    "issuers": [
        {"url": URL, "audiences": ["us"], "resolve": "required", "attempts": 0, "subject_prefix": "a:",
         "jwks_url": f"{URL}/keys", "ca_file": "/ca", "bearer_token_file": "/token", "description": "A"},
        {"url": "b", "audiences": ["us"], "jwks_file": "/keys", "subject_prefix": "b:",
         "audience_claim": "azp", "subject_claim": "/user/id", "for_services": {"team": "in"}},
        {"url": "c", "audiences": ["us"], "discovery_url": "http://c.example", "allow_http": True,
         "subject_prefix": "c:", "resolve": "on-demand"},
    ],
    "deny": [{"name": "no", "issuer": URL, "claims": {"sub": "bad-*"}, "description": "D"}],
    "rules": [{
        "name": "all", "issuer": URL, "claims": {"sub": "*", "id": [7, True, {"word": "w*"}]}, "ttl": "1h30m",
        "scopes": ["read", {"template": "x:${sub}"}], "audiences": ["api", {"template": "${sub}"}],
        "subject": {"template": "${sub}"}, "add_claims": {"a": [None, 1.5], "b": {"template": "${id}"}},
        "continue": True, "trim_scopes": False, "outlive_caller": True, "description": "R",
    }],
    "revoked": [{"name": "leak", "claims": {"jti": "x"}, "issued_before": "2026-01-02T03:04:05Z",
                 "description": "V"}],
    "gates": [{"name": "api-1", "scopes": ["read"], "audiences": ["api"], "description": "G"}],
    "services": [{"name": "a/b", "guards": ["b:*"], "mode": "audit", "description": "S", "allow": [
        {"subjects": ["b:x"], "anonymous": False, "requests": ["GET /a/*/b%20c/*", "*", "PUT *", "/"],
         "description": "L"}]}],
    "tests": [{
        "name": "t", "claims": {"iss": URL, "sub": "me", "id": 7}, "description": "T",
        "request": {"scopes": ["read"], "audiences": ["api"], "description": "Q"},
        "expect": {"rule": "all", "subject": "a:me", "scopes": ["read"], "audiences": ["api"],
                   "claims": {"b": 7}, "description": "E"},
    }],
}

# Each definition with fixed keys, and a place in FILE that has it. The parser lists no keys for the others.
PLACES = {"issuer": "issuers.0", "denial": "deny.0", "rule": "rules.0", "test": "tests.0",
          "request": "tests.0.request", "expectation": "tests.0.expect", "revocation": "revoked.0",
          "gate": "gates.0", "service": "services.0", "allowEntry": "services.0.allow.0"}
UNLISTED = {"pattern", "template"}


def changed(place, value):
    document = copy.deepcopy(FILE)
    *parents, last = [int(step) if step.isdigit() else step for step in place.split(".")]
    parent = functools.reduce(operator.getitem, parents, document)
    if value is ABSENT:
        del parent[last]
    else:
        parent[last] = value
    return document


def places_in(value, prefix=""):
    members = value.items() if isinstance(value, dict) else enumerate(value) if type(value) is list else ()
    for key, member in members:
        yield f"{prefix}{key}"
        yield from places_in(member, f"{prefix}{key}.")


@pytest.fixture
def parse(tmp_path):
    """Exit code 2 is a bad file, and 1 a good one with a failed test."""
    def run(document):
        (tmp_path / "trust.json").write_text(json.dumps(document))
        result = subprocess.run([BINARY, "test", tmp_path / "trust.json"], text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert result.returncode in (0, 1, 2) and "Sanitizer" not in result.stdout, result.stdout
        return result
    return run


def test_the_schema_is_valid_and_describes_every_key():
    Draft7Validator.check_schema(SCHEMA)
    objects = {name: each for name, each in SCHEMA["definitions"].items() if "properties" in each}
    assert objects.keys() == PLACES.keys() | UNLISTED
    for each in SCHEMA, *objects.values():
        assert [key for key, value in each["properties"].items() if not value.get("description")] == []


@pytest.mark.parametrize("name", [None, *PLACES])
def test_the_keys_agree(parse, name):
    place, schema = (f"{PLACES[name]}.", SCHEMA["definitions"][name]) if name else ("", SCHEMA)
    document = changed(place + "surprise", 1)
    listed = re.search(r"unknown key; the keys here are ([\w$, ]+)", parse(document).stdout)[1]
    assert {*listed.split(", "), "description"} == schema["properties"].keys()
    assert not VALIDATOR.is_valid(document)


@pytest.mark.parametrize("document", [
    FILE, {}, {"issuers": [], "deny": [], "rules": [], "tests": []},
    {"issuers": [{"url": URL, "audiences": ["us"]}],
     "rules": [{"issuer": URL, "claims": {"sub": "*"}, "role": "admin", "description": ""}]},
    *(changed("issuers.2.resolve", mode) for mode in ["Required", "BACKGROUND", "On-Demand"]),
    *(changed("deny.0.claims.x", pattern) for pattern in [2**64 - 1, -2**63, "é ü", "x"]),
    changed("rules.0.add_claims.a", {"deep": {"template": 1}}),
    changed("rules.0.scopes", ["read", "${literal}", "![]~#"]),
    changed("tests.0", {"claims": {"iss": URL}, "expect": "Refused"}),
    changed("tests.0.expect", {}),
    changed("services.0.mode", "Enforce"),
    changed("services.0.allow.0.serviceAccounts", ["shop/web.1", "billing/*", "*/prometheus"]),
    changed("tests.0.request", {"gate": "api-1"}),
    *(changed("revoked.0.issued_before", time) for time in
      ["2026-01-02T03:04:05.5+01:00", "2026-01-02 03:04:05Z", "2026-01-02t03:04:05z"]),
])
def test_good_files_pass_both(parse, document):
    result = parse(document)
    assert result.returncode == 0, result.stdout
    VALIDATOR.validate(document)


@pytest.mark.parametrize("place, value", [
    ("rules", {}), ("deny", None), ("description", 1), ("issuers.0.url", ABSENT), ("issuers.0.audiences", []),
    ("issuers.2.resolve", "later"), ("issuers.0.attempts", -1), ("issuers.0.attempts", "5"),
    ("issuers.1.attempts", 1), ("issuers.0.ca_file", ABSENT), ("issuers.0.discovery_url", URL),
    ("issuers.1.jwks_url", URL), ("issuers.2.allow_http", "true"), ("issuers.0.subject_prefix", "a: "),
    ("deny.0.claims", {}), ("deny.0.claims.sub", []), ("deny.0.claims.sub", None), ("deny.0.claims.sub", 1.5),
    ("deny.0.claims.sub", 2**64), ("deny.0.claims.sub", {"word": "a b"}), ("deny.0.claims.sub", [["a"]]),
    ("rules.0.issuer", ABSENT), ("rules.0.scopes", ABSENT), ("rules.0.scopes.0", "a b"),
    ("rules.0.scopes.1.template", "${sub}"), ("rules.0.scopes.1.description", ""), ("rules.0.ttl", 900),
    ("rules.0.ttl", "soon"), ("rules.0.role", "admin"), ("rules.0.trim_scopes", True),
    ("rules.0.subject.template", "plain"), ("rules.0.add_claims", {}), ("rules.0.add_claims.exp", 1),
    ("rules.0.add_claims.b.template", "${open"), ("tests.0.claims.iss", ABSENT), ("tests.0.expect", ABSENT),
    ("tests.0.expect", "granted"), ("tests.0.request.scopes", "read"), ("tests.0.expect.claims", []),
    ("tests.0.request.gate", "api-1"), ("revoked.0", {}), ("revoked.0.issued_before", "yesterday"),
    ("revoked.0.issued_before", "2026-13-02T03:04:05Z"), ("revoked.0.issued_before", "0026-01-02T03:04:05Z"),
    ("gates.0.name", "API"), ("gates.0.scopes", []), ("gates.0.scopes", ABSENT), ("gates.0.scopes.0", "a b"),
    ("issuers.1.for_services", True), ("services.0.name", "reports"), ("services.0.mode", "off"),
    ("services.0.allow.0.requests", ABSENT), ("services.0.allow.0.subjects", ABSENT),
    *(("services.0.allow.0.requests.0", each) for each in ["get /a", "/a*", "/a?b", "GET  /a", "GET"]),
    ("services.0.allow.0.serviceAccounts", ["shop:web"]),
], ids=lambda each: "absent" if each is ABSENT else str(each))
def test_bad_files_fail_both(parse, place, value):
    document = changed(place, value)
    assert parse(document).returncode == 2
    assert not VALIDATOR.is_valid(document)


def test_the_schema_refuses_nothing_that_the_parser_takes(parse):
    values = [ABSENT, None, True, 0, 1.5, "", "x", " x", "a\tb", "é", "x:${a}", [], ["x"], {}, {"word": "x"},
              {"template": "x${/a}"}, {"template": "x\n${a\n}"}]
    changes = [(place, value) for place in places_in(FILE) for value in values]
    lifetimes = ["1.5h", "1H", "1d", "900", " 1h", "1 h 1MS ", "+1h", "1s1us"]
    for change in random.Random(1).sample(changes, 200) + [("rules.0.ttl", ttl) for ttl in lifetimes]:
        document = changed(*change)
        assert VALIDATOR.is_valid(document) or parse(document).returncode == 2, change
