"""Dependencies that hang, move or flood: none may hold up another, or cost without bound."""

import json
import os
import resource

import pytest

from harness.limits import KIB, MIB, Crowd, memory, metric
from harness.namespace import NO_ERROR, NXDOMAIN, SERVFAIL, SILENCE
from harness.nvcf import DENIED, MetadataService, Plugin
from harness.proxy import MINT
from harness.standin import Gate, Server, answer, hang
from harness.support import replace_file, wait_for
from harness.trust import NO_RETRIES, Provider, bearer

MANY = 255  # issuers; one more is the limit
OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture(autouse=True)
def descriptors():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.fixture
def crowded(key_proxy, tmp_path):
    """crowded(urls, healthy) trusts an issuer at each URL, and after them the healthy provider."""
    def start(urls, healthy, ca_file=None, **settings):
        extra = {"ca_file": str(ca_file)} if ca_file else {}
        issuers = [{"url": url, "jwks_url": url, "audiences": ["a"], "subject_prefix": f"{n}:",
                    "allow_http": True, **extra} for n, url in enumerate(urls)]
        issuers.append(healthy.entry(subject_prefix="healthy:", allow_http=True))
        trust = {"issuers": issuers, "rules": [healthy.rule()]}
        path = replace_file(tmp_path / "trust.json", json.dumps(trust))
        return key_proxy(TRUST_FILE=path, **{**NO_RETRIES, **settings})
    return start


def paths_on(server, count=MANY):
    return [f"{server.url}/{n}" for n in range(count)]


def count_of(proxy, kind):
    return len(os.listdir(f"/proc/{proxy.process.pid}/{kind}"))


def fill_pool(proxy, plugin, own, count):
    """Leaves the proxy with that many idle connections to Vault, and returns Vault's ends of them."""
    gate = plugin.on_sign = Gate(plugin.sign)
    callers = [own(proxy.connect()) for _ in range(count)]
    for caller in callers:
        caller.send(MINT)
    gate.wait_held(count)
    gate.open()
    assert all(caller.receive().token for caller in callers)
    plugin.on_sign = plugin.sign
    return {call.socket for call in gate.held}


def stall_after(data):
    def behaviour(call):
        call.socket.sendall(data)
        hang(call)
    return behaviour


@pytest.mark.slow
def test_one_timeout_ends_every_silent_connection(plugin_proxy, plugin, own):
    proxy = plugin_proxy().ready()
    silent = fill_pool(proxy, plugin, own, 24)
    plugin.behaviour = lambda call: (hang if call.socket in silent else plugin.route)(call)
    assert [proxy.mint().status for _ in range(3)] == [503, 200, 200]


def test_connection_that_was_busy_at_a_drop_is_not_used_again(plugin_proxy, plugin, own):
    proxy = plugin_proxy().ready()
    fill_pool(proxy, plugin, own, 1)
    gate = plugin.on_sign = Gate(plugin.sign)
    callers = [own(proxy.connect()) for _ in range(2)]  # for the kept connection, and for a new one
    for caller in callers:
        caller.send(MINT)
    gate.wait_held(2)
    plugin.on_sign = answer(500)
    assert proxy.mint().status == 503
    old = {call.socket for call in plugin.calls}
    plugin.on_sign = plugin.sign
    gate.open()
    assert all(caller.receive().token for caller in callers)
    assert not old & fill_pool(proxy, plugin, own, 3)


def test_steady_errors_do_not_cost_a_connection_each(plugin_proxy, plugin):
    proxy = plugin_proxy(RATE_LIMIT=0).ready()
    for _ in range(50):
        plugin.script.append(answer(400, {"errors": ["unknown role"]}))
        assert {proxy.mint().status, proxy.mint().status} <= {200, 502}
    assert plugin.connections < 10


@pytest.mark.private_network
class TestNames:
    @pytest.mark.slow
    @pytest.mark.parametrize("fault", [answer(500), answer(403, DENIED), answer(200, "<html>")],
                             ids=["500", "403", "not JSON"])
    def test_vault_is_followed_to_its_new_address(self, plugin_proxy, plugin, network, own, fault):
        proxy = plugin_proxy(VAULT_ADDR=f"http://vault.test:{plugin.port.number}").ready()
        assert proxy.mint().token
        own(Plugin()).up_in_place_of(plugin, "127.0.0.2")
        network.address, plugin.behaviour = "127.0.0.2", fault
        # A proxy that keeps the old connection can still get a stray token through a second one.
        wait_for(lambda: all(proxy.mint().status == 200 for _ in range(10)), "tokens from the new address",
                 timeout=15)

    @pytest.mark.slow
    def test_metadata_is_followed_to_its_new_address(self, key_proxy, metadata, network, own):
        metadata.behaviour = answer(500)
        proxy = key_proxy(SERVICE_METADATA_URL=f"http://api-keys.test:{metadata.port.number}/")
        proxy.wait_retries("metadata")
        own(MetadataService()).up_in_place_of(metadata, "127.0.0.2")
        network.address = "127.0.0.2"
        wait_for(lambda: proxy.probe().status == 200, "metadata from the new address", timeout=15)

    @pytest.mark.slow
    @pytest.mark.parametrize("outcome", [SILENCE, SERVFAIL, NXDOMAIN],
                             ids=["silence", "SERVFAIL", "NXDOMAIN"])
    def test_kept_connection_outlasts_a_dns_outage(self, plugin_proxy, plugin, network, outcome):
        proxy = plugin_proxy(VAULT_ADDR=f"http://vault.test:{plugin.port.number}", RATE_LIMIT=0).ready()
        network.dns_outcome, before = outcome, network.dns_queries
        wait_for(lambda: proxy.mint().token and network.dns_queries > before, "the address to go stale",
                 timeout=15)
        assert proxy.mint().token
        assert not proxy.logs(reason="signer_unavailable")
        assert plugin.connections == 1

    @pytest.mark.slow
    def test_name_that_is_gone_gets_no_new_connection(self, plugin_proxy, plugin, network):
        proxy = plugin_proxy(VAULT_ADDR=f"http://vault.test:{plugin.port.number}", RATE_LIMIT=0).ready()
        network.dns_outcome, before = NXDOMAIN, network.dns_queries
        wait_for(lambda: proxy.mint().token and network.dns_queries > before, "a lookup", timeout=15)
        assert proxy.mint().token
        plugin.down()
        plugin.up()
        assert proxy.mint().status != 200
        assert plugin.connections == 1
        wait_for(lambda: "resolve host: vault.test" in str(proxy.logs()), "the cause in the log")
        network.dns_outcome = NO_ERROR
        wait_for(lambda: proxy.mint().status == 200, "the name to be back", timeout=15)

    def test_kept_connection_needs_no_dns(self, plugin_proxy, plugin, network):
        proxy = plugin_proxy(VAULT_ADDR=f"http://vault.test:{plugin.port.number}").ready()
        network.dns_outcome, before = SILENCE, network.dns_queries
        assert proxy.mint().token
        assert (plugin.connections, network.dns_queries) == (1, before)

    @pytest.mark.slow
    @pytest.mark.parametrize("hung", ["Vault", "its HTTP proxy"])
    def test_callers_share_a_hung_lookup_and_do_not_wait_it_out(self, plugin_proxy, plugin, network, own,
                                                                hung):
        """The resolver asks again only after 30 s."""
        network.dns_outcome = SILENCE
        address = f"http://vault.test:{plugin.port.number}"
        settings = {"VAULT_ADDR": address} if hung == "Vault" else {"VAULT_ADDR": "http://behind.test",
                                                                    "http_proxy": address}
        proxy = plugin_proxy(RATE_LIMIT=0, **settings)
        proxy.wait_log(msg="dependency ready", dependency="metadata")
        wait_for(lambda: network.dns_queries >= 2, "the first lookup")
        network.dns_outcome = NO_ERROR
        wait_for(lambda: proxy.probe().status == 200, "a second lookup", timeout=15)

        network.dns_outcome = SILENCE
        plugin.down()
        before = network.dns_queries
        wait_for(lambda: proxy.mint().status and network.dns_queries > before, "the address to be forgotten")
        own(Crowd(proxy, 200)).send(MINT)
        assert "DNS" in proxy.mint().text
        assert count_of(proxy, "task") < 8

    @pytest.mark.slow
    def test_issuers_with_hung_names_take_a_thread_each(self, crowded, network, own):
        network.silent_label = "hung"
        healthy = own(Provider()).up()
        healthy.issuer = f"http://idp.test:{healthy.port.number}"
        proxy = crowded([f"http://{n}.hung.test" for n in range(MANY)], healthy,
                        ISSUER_RETRY_INITIAL="20ms", ISSUER_RETRY_MAX="20ms")
        proxy.wait_log(msg="dependency ready", issuer=healthy.issuer)
        assert not proxy.logs(msg="waiting for dependency"), "it had to wait for a timeout"
        wait_for(lambda: len(proxy.logs(msg="waiting for dependency", attempt=2)) == MANY, "two attempts")
        assert count_of(proxy, "task") <= MANY + 2
        assert count_of(proxy, "fd") < MANY + 32


@pytest.mark.slow
@pytest.mark.parametrize("where", ["handshake", "reply", "reply, with ca_file"])
def test_hung_issuers_do_not_delay_a_healthy_one(crowded, own, authority, where):
    hung = own(Server(hang, None if where == "reply" else authority.server_context()))
    hung.on_connect = hang if where == "handshake" else None
    healthy = own(Provider()).up()
    proxy = crowded(paths_on(hung.up()), healthy, authority.file if "ca_file" in where else None)
    proxy.wait_log(msg="dependency ready", issuer=healthy.issuer)
    assert bearer(proxy.ready(), healthy.token()).token
    wait_for(lambda: hung.connections == MANY, "every issuer to be asked")
    assert count_of(proxy, "fd") < MANY + 32
    assert not proxy.logs(msg="waiting for dependency"), "it had to wait for a timeout"


def test_check_does_not_queue_behind_hung_mints(plugin_proxy, plugin, own):
    proxy = plugin_proxy(RATE_LIMIT=0).ready()
    plugin.on_check = answer(429)
    plugin.script.append(answer(429))  # from now on, a check is due every 100 ms
    hung = plugin.on_sign = Gate(plugin.sign)
    assert proxy.mint().status != 200
    own(Crowd(proxy, 400)).send(MINT)
    hung.wait_held(128)
    before = len(plugin.checks)
    wait_for(lambda: len(plugin.checks) >= before + 3, "more checks")
    assert len(proxy.logs(reason="signer_unavailable")) == 1, "the checks had to wait for a timeout"
    hung.open()


STALLED = {
    "body": OK + b"Content-Length: 1048576\r\n\r\n" + b" " * 1000 * KIB,
    "many headers": OK + b"a:\r\n" * 4900,  # newer libcurl itself refuses more than 5,000
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", STALLED)
def test_issuers_that_stall_in_large_replies(release_build, crowded, own, kind, record_property):
    stalling, healthy = own(Server(stall_after(STALLED[kind]))).up(), own(Provider())
    proxy = crowded(paths_on(stalling), healthy).ready()
    wait_for(lambda: len(stalling.calls) == MANY, "every issuer to be asked")
    proxy.wait_log(msg="waiting for dependency", issuer=healthy.issuer)
    wait_for(lambda: len(proxy.logs(msg="waiting for dependency")) > MANY * 3 // 4, "most to be given up")
    assert {line["level"] for line in proxy.logs(msg="waiting for dependency")} == {"WARN"}
    healthy.on_keys = answer(200, json.dumps({"keys": healthy.keys}).ljust(60 * KIB))
    healthy.up()
    assert bearer(proxy, healthy.token()).token
    record_property("peak_mib", round(memory(proxy) / MIB, 1))
    assert memory(proxy) < 32 * MIB


@pytest.mark.slow
def test_issuers_that_stall_in_a_header_line(release_build, crowded, own):
    """libcurl holds an unfinished line, of up to 100 KiB, without telling us."""
    stalling, healthy = own(Server(stall_after(OK + b"X: " + b"x" * 95 * KIB))).up(), own(Provider()).up()
    proxy = crowded(paths_on(stalling), healthy).ready()
    wait_for(lambda: len(stalling.calls) == MANY, "every issuer to be asked")
    assert bearer(proxy, healthy.token()).token
    assert memory(proxy) < 64 * MIB


def test_ordinary_replies_that_pause_are_not_given_up(crowded, own):
    healthy = own(Provider()).up()
    body = json.dumps({"keys": healthy.keys}).ljust(24 * KIB).encode()
    rest = Gate(lambda call: call.socket.sendall(body[20 * KIB:]))

    def pause(call):
        call.socket.sendall(OK + b"Content-Length: %d\r\n\r\n" % len(body) + body[:20 * KIB])
        rest(call)
    proxy = crowded(paths_on(own(Server(pause)).up()), healthy).ready()
    rest.wait_held(MANY)
    assert proxy.probe("/livez").status == 200
    rest.open()
    wait_for(lambda: metric(proxy, "dependency_ready", kind="issuer") == MANY + 1, "every issuer")
    assert not proxy.logs(msg="waiting for dependency")


@pytest.mark.slow
def test_vault_that_stalls_in_large_replies(release_build, plugin_proxy, plugin, own, record_property):
    proxy = plugin_proxy(RATE_LIMIT=0).ready()
    plugin.on_sign = stall_after(STALLED["body"])
    own(Crowd(proxy, 768)).send(MINT)
    wait_for(lambda: len(proxy.logs(reason="signer_unavailable")) > 700, "most to be given up")
    plugin.on_sign = plugin.sign
    assert proxy.mint().token
    record_property("peak_mib", round(memory(proxy) / MIB, 1))
    assert memory(proxy) < 32 * MIB


def test_issuers_hold_no_connection_between_fetches(crowded, own, authority):
    many, healthy = own(Provider(authority.server_context())).up(), own(Provider()).up()
    many.behaviour = many.list_keys
    proxy = crowded(paths_on(many, 50), healthy, authority.file)
    wait_for(lambda: metric(proxy, "dependency_ready", kind="issuer") == 51, "every issuer")
    assert count_of(proxy, "fd") < 32


def test_one_issuers_ca_does_not_vouch_for_another(key_proxy, trust_file, own, authority):
    provider = own(Provider(authority.server_context())).up()
    first = provider.entry(ca_file=str(authority.file), subject_prefix="a:")
    proxy = key_proxy(TRUST_FILE=trust_file.write([first], [provider.rule()]))
    proxy.wait_log(msg="dependency ready", issuer=provider.issuer)
    second = provider.entry(url=provider.url + "/b", jwks_url=provider.url + "/keys", subject_prefix="b:")
    trust_file.write([first, second], [provider.rule()])
    proxy.wait_log("certificate", level="ERROR", issuer=second["url"])


@pytest.mark.private_network
@pytest.mark.parametrize("bundle", ["has the CA", "is empty"])
def test_system_roots(plugin_proxy, plugin, metadata, network, authority, tmp_path, bundle):
    (roots := tmp_path / "roots").mkdir()
    replace_file(roots / "ca-certificates.crt", authority.file.read_text() if bundle == "has the CA" else "")
    network.mount(roots, "/etc/ssl/certs")  # all of it, since each file there counts
    plugin.tls = metadata.tls = authority.server_context()
    proxy = plugin_proxy(VAULT_ADDR=plugin.url, SERVICE_METADATA_URL=metadata.services_url)
    if bundle == "has the CA":
        assert proxy.ready().mint().token
    else:
        assert "install the system's CA certificates" in proxy.exits(1).logs()[-1]["error"]
