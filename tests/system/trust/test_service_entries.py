"""Mistakes in the trust file's `services`, and what `explain --service` says."""

import json

import pytest

from harness.services import CALLER, SERVICE, allow, service, subject_of
from harness.trust import explain

ISSUER = {"url": "https://a.example", "audiences": ["us"], "for_services": {"sub": "*"}}
ENTRY = {"subjects": ["alice"], "requests": ["*"]}


@pytest.fixture
def check(launch, tmp_path):
    def run(code, *services, **sections):
        path = tmp_path / "trust.json"
        path.write_text(json.dumps({"issuers": [ISSUER], "services": services, **sections}))
        done = launch("test", path).exits(code)
        return done.stdout + done.stderr
    return run


@pytest.mark.parametrize("entry, said", [
    ({"subjects": ["a"]}, 'services[0].allow[0].requests: it is missing; write ["*"]'),
    ({"anonymous": False, "requests": ["*"]}, "services[0].allow[0]: it names no caller"),
    ({**ENTRY, "request": ["*"]}, "services[0].allow[0].request: unknown key"),
    ({**ENTRY, "serviceAccounts": [subject_of(CALLER)]}, "write NAMESPACE/NAME"),
    ({**ENTRY, "serviceAccounts": ["shop-*/web"]}, "either whole part may be *"),
    ({**ENTRY, "requests": ["get /a"]}, '"get /a": write one method in upper case'),
    ({**ENTRY, "requests": ["GET reports"]}, "starts with /"),
    ({**ENTRY, "requests": ["/a*"]}, "a whole segment"),
    ({**ENTRY, "requests": ["/a?b=c"]}, "the query is not compared"),
    ({**ENTRY, "requests": ["/é"]}, "as clients send it"),
    ({**ENTRY, "requests": ["/a/../b"]}, "would match nothing"),
    ({**ENTRY, "requests": [f"/{n}" for n in range(101)]}, "100 requests; split it"),
    ({**ENTRY, "requests": ["/" + "a" * 65531]}, "more than 64 KiB"),
])
def test_a_mistake_in_an_entry_is_named(check, entry, said):
    assert said in check(2, service(entry))


@pytest.mark.parametrize("services, sections, said", [
    ([service(name="Finance/reports")], {}, "services[0].name: \"Finance/reports\" is not a service's name"),
    ([service(), service(name="a/b"), service()], {}, "two are named finance/reports"),
    ([service(mode="off")], {}, "it must be enforce or audit"),
    ([service(*[ENTRY] * 101)], {}, "services[0].allow: it must be a list of 0 to 100"),
    ([], {"issuers": [{**ISSUER, "for_services": True}]}, "issuers[0].for_services: it must be an object"),
    ([service()], {"rules": [{"issuer": ISSUER["url"], "claims": {"sub": "*"}, "role": "r"}]},
     "a signer whose keys we know"),
])
def test_a_mistake_in_a_service_is_named(check, services, sections, said):
    assert said in check(2, *services, **sections)


def test_what_can_match_nobody_is_warned_of(check):
    rule = {"issuer": ISSUER["url"], "claims": {"sub": "*"}, "scopes": ["s"], "audiences": ["svc://a/b"]}
    said = check(0, service(allow(CALLER)), issuers=[{"url": ISSUER["url"], "audiences": ["us"]}],
                 rules=[rule])
    for warning in 'until an issuer has "for_services"', "without the issuer in-cluster", "a rule's token":
        assert warning in said


def test_the_files_tests_can_ask_for_a_service(check):
    def asks(sub, expect):
        return {"claims": {"iss": ISSUER["url"], "sub": sub}, "request": {"audiences": [f"svc://{SERVICE}"]},
                "expect": expect}
    tests = [asks("alice", {"rule": f"{SERVICE} allow[0]"}), asks("bob", "refused")]
    assert "warning" not in check(0, service(ENTRY), tests=tests)
    assert f"no entry of the service {SERVICE} names" in check(1, service(), tests=tests)


POLICY = [service(allow(CALLER, "GET /reports/*", "POST /search"),
                  {"anonymous": True, "requests": ["GET /healthz"]},
                  {"subjects": ["idp:*"], "requests": ["*"]}),
          service(name="finance/trial", mode="audit")]


@pytest.mark.parametrize("name, caller, request_line, code, said", [
    (SERVICE, CALLER, "POST /search?q=1", 0, "the guard admits the request by allow[0]"),
    (SERVICE, CALLER, None, 0, f"subject: {subject_of(CALLER)}"),
    (SERVICE, CALLER, "DELETE /reports/7", 1, "only to: GET /reports/*, POST /search"),
    (SERVICE, CALLER, "GET /reports/../admin", 1, "the guard answers 403: the path is ambiguous"),
    (SERVICE, "shop/db", "POST /search", 1, "the guard answers 401"),
    (SERVICE, "shop/db", "GET /healthz", 0, "allow[1], which needs no token"),
    (SERVICE, "shop/banned", None, 1, "the deny entry deny[0] matches"),
    ("finance/trial", CALLER, "GET /", 0, "in audit mode, and logs a 403"),
    ("finance/none", CALLER, "GET /", 1, "there is no service finance/none"),
    ("reports", CALLER, None, 2, "--service: write NAMESPACE/NAME"),
    (SERVICE, "shop/*", None, 2, "--caller: write NAMESPACE/ACCOUNT"),
    (SERVICE, CALLER, "/search", 2, "--request: write a method"),
])
def test_explain_answers_for_a_service_account(platform, name, caller, request_line, code, said):
    platform.write(services=POLICY, deny=[{"claims": {"/kubernetes.io/serviceaccount/name": "banned"}}])
    asked = ["--request", request_line] if request_line else []
    got = explain("", "--service", name, "--caller", caller, *asked, TRUST_FILE=platform.path,
                  **platform.cluster.settings)
    assert got[0] == code and said in got[1], got


def test_explain_reads_an_identity_or_a_service_token(platform):
    platform.start(*POLICY)

    def says(token, code, said):
        got = explain(token, "--service", SERVICE, "--request", "POST /search", **platform.issuer.settings)
        assert got[0] == code and said in got[1], got
    says(platform.outsider(), 0, "by allow[2]")
    says(platform.outsider(team="out"), 1, "for_services")
    token = platform.token()
    says(token, 0, f"a good service token, for the caller {subject_of(CALLER)}")
    says(platform.token(name="finance/trial"), 1, "audience")
    platform.write(revoked=[{"claims": {"sub": subject_of(CALLER)}}])
    says(token, 1, "revoked")
