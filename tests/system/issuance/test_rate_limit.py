"""RATE_LIMIT as callers meet it. tests/unit/api has the arithmetic."""

import itertools
import time

import pytest

from harness.client import Connection
from harness.limits import metric
from harness.proxy import MINT
from harness.support import replace_file, wait_for
from harness.trust import Realms


def use_up(ask):
    """Asks until it is refused, and returns the refusal and the number of tokens before it."""
    for count in range(2000):
        if (reply := ask()).status != 200:
            assert reply.refusal == (429, "rate_limited")
            return reply, count
    pytest.fail("never refused")


@pytest.fixture
def realms(own):
    return own(Realms(issuers=2)).up()


@pytest.fixture
def proxy(key_proxy, realms, tmp_path):
    trust = replace_file(tmp_path / "trust.json", realms.trust)
    return realms.wait_resolved(
        key_proxy(RATE_LIMIT=1, TRUST_FILE=trust, ALLOW_ANONYMOUS="true", TOKEN_SCOPES="read"))


def test_burst_then_429_then_tokens_again(plugin_proxy, plugin):
    proxy = plugin_proxy(RATE_LIMIT=3).ready()
    started = time.monotonic()
    refusal, count = use_up(proxy.mint)
    assert 6 <= count <= 6 + 3 * (time.monotonic() - started)
    assert refusal.headers["Retry-After"] == "1"
    assert len(plugin.minted) == count, "a refused request must not reach the signer"
    assert proxy.logs(decision="refused")[0]["reason"] == "rate_limited"
    assert metric(proxy, "refusals_total", reason="rate_limited") == 1
    assert proxy.probe().status == 200
    wait_for(lambda: proxy.mint().status == 200, "the bucket to refill")


def test_zero_is_off(key_proxy):
    with key_proxy(RATE_LIMIT=0).ready().connect() as caller:
        caller.send(MINT * 500)
        assert {caller.receive().status for _ in range(500)} == {200}


def test_each_subject_has_one_share_whatever_token_it_shows(proxy, realms):
    use_up(lambda: proxy.mint(headers=realms.bearer(jti=str(time.monotonic()))))
    assert use_up(lambda: proxy.mint(headers=realms.bearer(sub="team-0:other")))[1] >= 2


def test_both_routes_draw_on_that_share(proxy, realms):
    header = realms.bearer()
    form = ("grant_type=urn:ietf:params:oauth:grant-type:token-exchange"
            "&subject_token_type=urn:ietf:params:oauth:token-type:jwt"
            f"&subject_token={header['Authorization'].split()[1]}")
    form_type = {"Content-Type": "application/x-www-form-urlencoded"}
    started = time.monotonic()
    count = use_up(lambda: proxy.mint(headers=header))[1]
    count += use_up(lambda: proxy.request("POST", "/token/exchange", form, form_type))[1]
    assert 2 <= count <= 2 + time.monotonic() - started


def test_unverified_requests_take_nothing_from_the_caller_they_name(proxy, realms, own):
    forged = own(Realms()).bearer(iss=realms.urls[-1])
    for header in [forged, realms.bearer(exp=1), realms.bearer(aud="other")] * 5:
        assert proxy.mint(headers=header).refusal == (401, "invalid_token")
    use_up(proxy.mint)
    assert use_up(lambda: proxy.mint(headers=realms.bearer()))[1] >= 2


@pytest.mark.parametrize("header, form", [
    ("X-Forwarded-For", "{}"), ("X-Real-IP", "{}"), ("Forwarded", "for={}"),
])
def test_forwarding_headers_buy_no_new_share(proxy, header, form):
    addresses = (f"10.0.{n // 256}.{n % 256}" for n in itertools.count())
    started = time.monotonic()
    count = use_up(lambda: proxy.mint(headers={header: form.format(next(addresses))}))[1]
    assert 2 <= count <= 2 + time.monotonic() - started


def test_each_client_certificate_has_a_share(key_proxy, authority):
    certificate, key = authority.issue()
    proxy = key_proxy(RATE_LIMIT=1, TLS_CERT_FILE=certificate, TLS_KEY_FILE=key,
                      TLS_CLIENT_CA_FILE=authority.file, PROBE_ADDR="127.0.0.1:0").ready()
    for name in ["alice", "bob"]:
        context = authority.client_context()
        context.load_cert_chain(*authority.issue([name]))
        with Connection(proxy.url, context) as caller:
            assert use_up(lambda: caller.send(MINT).receive())[1] >= 2, name
