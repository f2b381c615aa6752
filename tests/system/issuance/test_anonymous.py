"""When a caller without a credential may have a token, and where the proxy listens."""

import pytest

from harness.client import Connection
from harness.proxy import JWKS_ROUTE, MINT


@pytest.mark.private_network
class TestBeyondLoopback:
    @pytest.mark.parametrize("address", [None, ":0", "0.0.0.0:0", "[::]:0"])
    def test_own_key_is_not_offered_to_strangers(self, key_proxy, address):
        proxy = key_proxy(LISTEN_ADDR=address).exits(2)
        assert "ALLOW_ANONYMOUS" in proxy.stderr and "TRUST_FILE" in proxy.stderr

    def test_dev_is_no_exception(self, launch):
        assert "ALLOW_ANONYMOUS" in launch("--dev", LISTEN_ADDR=":0").exits(2).stderr

    def test_operator_may_allow_it(self, key_proxy):
        assert key_proxy(LISTEN_ADDR=":0", ALLOW_ANONYMOUS="true").ready().mint().token

    def test_probe_listener_may_be_public(self, key_proxy):
        assert key_proxy(PROBE_ADDR=":0").ready().mint().token

    @pytest.mark.parametrize("address", [None, "[::]:0"])
    def test_plugin_is_no_exception(self, plugin_proxy, plugin, address):
        error = plugin_proxy(LISTEN_ADDR=address).exits(2).logs()[-1]["error"]
        assert "kubectl set env deployment/NAME ALLOW_ANONYMOUS=true" in error
        assert not plugin.sign_calls

    def test_taking_the_trust_file_away_opens_nothing(self, plugin_proxy):
        ended = plugin_proxy("check", LISTEN_ADDR=":0", TRUST_FILE="").exits(2)
        assert "ALLOW_ANONYMOUS=true" in ended.stderr

    def test_plugin_serves_nvcf_once_allowed_with_a_warning(self, plugin_proxy):
        proxy = plugin_proxy(LISTEN_ADDR=None, RETRY_INITIAL=None, RETRY_MAX=None, ALLOW_ANONYMOUS="true")
        assert proxy.ready().address().endswith(":8080")
        assert proxy.mint(headers={"Origin": "https://ui.test"}).token
        proxy.wait_log("TRUST_FILE", level="WARN")

    def test_no_host_means_both_families(self, plugin_proxy):
        port = plugin_proxy(LISTEN_ADDR=":0", ALLOW_ANONYMOUS="true").ready().address().rpartition(":")[2]
        for host in ("127.0.0.1", "[::1]"):
            with Connection(f"http://{host}:{port}") as caller:
                assert caller.send(MINT).receive().token

    @pytest.mark.parametrize("address", ["127.0.0.2:0", "[::1]:0", "localhost:0"])
    def test_every_form_of_loopback_is_trusted(self, key_proxy, address):
        assert key_proxy(LISTEN_ADDR=address).ready().mint().token

    def test_dev_needs_no_settings(self, launch):
        proxy = launch("--dev").ready()
        assert proxy.address() == "127.0.0.1:8080"
        assert proxy.verify(proxy.mint().token)["scopes"] == ["admin"]


@pytest.mark.parametrize("signer", ["key", "plugin"])
def test_false_always_forbids_it(key_proxy, plugin_proxy, signer):
    start = key_proxy if signer == "key" else plugin_proxy
    assert "ALLOW_ANONYMOUS" in start(ALLOW_ANONYMOUS="false").exits(2).stderr


@pytest.mark.parametrize("signer", ["key", "plugin"])
def test_web_page_gets_no_token_from_loopback(key_proxy, plugin_proxy, plugin, signer):
    proxy = (key_proxy if signer == "key" else plugin_proxy)().ready()
    for header in ({"Origin": "https://page.test"}, {"origin": "null"}, {"Origin": ""}):
        assert proxy.mint(headers=header).refusal == (403, "access_denied")
    assert not plugin.sign_calls


def test_web_page_may_read_the_public_keys(key_proxy):
    assert key_proxy().request("GET", JWKS_ROUTE, headers={"Origin": "https://page.test"}).status == 200


def test_dev_key_is_thrown_away(launch):
    first, second = (launch("--dev", LISTEN_ADDR="127.0.0.1:0").ready() for _ in range(2))
    assert first.published_keys().keys().isdisjoint(second.published_keys())
    assert first.verify(first.mint().token)
