"""The reply that NVCF's clients parse, some of them by matching text."""

import re
import subprocess
from datetime import datetime, timezone

import pytest

from harness.nvcf import NVCF_ID, service
from harness.proxy import KEYS_ROUTE
from harness.standin import answer
from harness.support import PATIENCE, require_program
from harness.trust import bearer, resolved

pytestmark = pytest.mark.libraries

CLAIMS = {"sub": "ncp", "iat": 1767323045, "exp": 1767366245, "scopes": ["a", "b/c"], "aud": ["ncp", "s:api"]}
ENVELOPE = (
    '{"id":"request-1","value":"TOKEN","status":"ACTIVE","owner_type":"SYSTEM","owner_id":"ncp",'
    '"issuer_service_id":"api","audience_service_ids":["api","other"],"description":"Admin token",'
    '"created_at":"2026-01-02T03:04:05Z","expires_at":"2026-01-02T15:04:05Z",'
    '"authorizations":{"policies":[{"aud":"api","auds":["api","other"],"product":"nv-cloud-functions",'
    '"resources":[{"id":"*","type":"account-functions"},{"id":"*","type":"authorized-functions"}],'
    '"scopes":["a","b/c"]}]}}\n'
)


@pytest.fixture
def envelope(plugin_proxy, plugin, metadata):
    """The body for a token with these claims, with TOKEN in place of the token."""
    def mint(claims, audiences=("api", "other"), vault_fields={"request_id": "request-1"}):
        metadata.services = [service("nvcf-api", "api", audience_service_ids=audiences)]
        token = plugin.encode(claims)
        plugin.on_sign = answer(200, {**vault_fields, "data": {"token": token}})
        # The zone must not show in the times.
        reply = plugin_proxy(TZ="XYZ-9").ready().mint()
        assert reply.status == 200
        assert reply.headers["Content-Type"] == "application/json"
        assert reply.headers["Cache-Control"] == "no-store"
        return reply.text.replace(token, "TOKEN")
    return mint


def test_envelope_byte_for_byte(envelope):
    assert envelope(CLAIMS) == ENVELOPE


def test_aud_may_be_a_string(envelope):
    assert envelope({**CLAIMS, "aud": "ncp"}) == ENVELOPE


def test_absent_values(envelope):
    expected = re.sub(r"2026[^Z]+Z", "", ENVELOPE).replace("request-1", "unknown")
    expected = expected.replace('"ncp"', '"admin-issuer-proxy"')
    expected = expected.replace('["api","other"]', "null").replace('["a","b/c"]', "null")
    assert envelope({}, audiences=None, vault_fields={}) == expected


def test_empty_lists_and_zero_times(envelope):
    expected = re.sub(r"2026[^Z]+Z", "", ENVELOPE)
    expected = expected.replace('["api","other"]', "[]").replace('["a","b/c"]', "[]")
    assert envelope({**CLAIMS, "iat": 0, "exp": 0, "scopes": []}, audiences=[]) == expected


def test_strings_are_escaped_as_go_does(envelope):
    expected = ENVELOPE.replace('"ncp"', r'"\u003ca\u003e\u0026\"\\\né"')
    assert envelope({**CLAIMS, "sub": '<a>&"\\\né'}) == expected


def test_key_signer_fills_the_same_envelope(key_proxy, metadata):
    metadata.services = [service("nvcf-api", "api", audience_service_ids=["api", "other"])]
    proxy = key_proxy(TOKEN_SUBJECT="ncp", TOKEN_SCOPES="a b/c").ready()
    reply = proxy.mint()
    claims = proxy.verify(reply.token)
    expected = ENVELOPE.replace("TOKEN", reply.token).replace("request-1", claims["jti"])
    for sample, claim in (("2026-01-02T03:04:05Z", "iat"), ("2026-01-02T15:04:05Z", "exp")):
        moment = datetime.fromtimestamp(claims[claim], timezone.utc)
        expected = expected.replace(sample, moment.strftime("%Y-%m-%dT%H:%M:%SZ"))
    assert reply.text == expected
    assert reply.headers["Cache-Control"] == "no-store"


def test_request_of_nvcf_cli(plugin_proxy, plugin):
    headers = {"Host": "api-keys.example.test", "Accept": "application/json"}
    reply = plugin_proxy().ready().mint({}, headers)
    assert reply.token == plugin.minted[-1]
    assert reply.json["issuer_service_id"] == NVCF_ID


def test_curl_without_a_body_and_extraction_by_text(plugin_proxy, plugin):
    command = [require_program("curl"), "-sSf", "-X", "POST", plugin_proxy().ready().url + KEYS_ROUTE]
    output = subprocess.check_output(command, env={}, text=True, timeout=PATIENCE)
    assert re.findall(r'"value":"([^"]*)"', output) == [plugin.minted[-1]]


@pytest.mark.parametrize("asked, expected",
                         [(["b"], ["b"]), (["c", "a"], ["c", "a"]), (None, ["a", "b", "c"])])
def test_the_audiences_are_the_tokens_own(key_proxy, asked, expected):
    proxy = key_proxy(SERVICE_METADATA_URL=None, TOKEN_AUDIENCE="a b c").ready()
    reply = proxy.mint({"audiences": asked} if asked else None)
    policy = reply.json["authorizations"]["policies"][0]
    assert proxy.verify(reply.token)["aud"] == expected
    assert policy["auds"] == reply.json["audience_service_ids"] == expected
    assert policy["aud"] in expected


def test_so_are_those_that_a_rule_grants(trusting, idp):
    proxy = resolved(trusting(idp, rule={"audiences": ["ledger"]}), idp)
    reply = bearer(proxy, idp.token())
    policy = reply.json["authorizations"]["policies"][0]
    assert policy["auds"] == proxy.verify(reply.token)["aud"] == ["ledger"]
