"""The release build against each limit, with the 64 MiB that the chart gives it."""

import contextlib
import json
import os
import resource
import signal

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.client import encode_request
from harness.crypto import public_pem
from harness.limits import KIB, MIB, Crowd, client_hello, dropped, memory, metric
from harness.log_relay import LogRelay
from harness.nvcf import ROLE
from harness.proxy import JWKS_ROUTE, KEYS_ROUTE, Proxy
from harness.standin import Gate, Server, answer, hang
from harness.support import replace_file
from harness.trust import EXCHANGE_ROUTE, FORM, Realms, exchange_form

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("release_build")]

CAP = 64 * MIB
FULL = 1024  # MAX_CONNECTIONS by default
POST = f"POST {KEYS_ROUTE} HTTP/1.1\r\nHost: x\r\n".encode()
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
EMPTY_OBJECTS = [{}] * 4900  # of all JSON, what costs json-c most for its size


@pytest.fixture
def capped(key_proxy, record_property):
    """Past the cap an allocation fails, and that ends the process. The peak includes the libraries too."""
    proxies = []

    def start(launcher=key_proxy, **settings):
        proxies.append(launcher(SHUTDOWN_TIMEOUT="0s", **settings))
        resource.prlimit(proxies[-1].process.pid, resource.RLIMIT_DATA, (CAP, CAP))
        return proxies[-1]
    yield start
    for proxy in proxies:
        assert proxy.probe("/livez").status == 200
        record_property("peak_mib", round(memory(proxy) / MIB, 1))
        assert memory(proxy) < CAP


@pytest.fixture
def capped_tls(capped, authority):
    certificate, key = authority.issue()
    proxy = capped(TLS_CERT_FILE=certificate, TLS_KEY_FILE=key, PROBE_ADDR="127.0.0.1:0")
    proxy.tls = authority.client_context()
    return proxy.ready()


@pytest.fixture
def trusting(capped, own, tmp_path):
    """trusting(**sizes) returns the Realms, and a proxy that has its keys."""
    def start(**sizes):
        realms = own(Realms(**sizes)).up()
        proxy = capped(TRUST_FILE=replace_file(tmp_path / "trust.json", realms.trust), RATE_LIMIT=0)
        return realms, realms.wait_resolved(proxy)
    return start


UNFINISHED = {
    "long headers": POST + b"X: " + b"x" * 63 * KIB,
    "long targets": b"POST /" + b"x" * 31 * KIB + b" HTTP/1.1\r\n",
    "many headers": POST + b"a:\n" * 15_000,
    "bodies": POST + b"Content-Length: 65536\r\n\r\n" + b" " * 63 * KIB,
    "chunk lines": CHUNKED + b"8000\r\n" + b" " * 32 * KIB + b"\r\n" + b"0" * 7 * KIB,
    "small chunks": CHUNKED + b"1\r\n \r\n" * 20_000,
}


@pytest.mark.parametrize("kind", UNFINISHED)
def test_full_listener_of_costly_connections(capped, own, kind):
    proxy = capped().ready()
    own(Crowd(proxy, FULL)).send(UNFINISHED[kind])
    assert dropped(proxy, "memory_limit") > 0
    assert proxy.mint().token


def test_memory_is_given_back_after_a_flood(capped, own):
    proxy = capped().ready()
    with contextlib.closing(Crowd(proxy, FULL // 2)) as crowd:
        crowd.send(UNFINISHED["many headers"])
        assert memory(proxy, "RssAnon") > 8 * MIB
        assert own(proxy.connect()).request("POST", KEYS_ROUTE).token  # stays, with memory among the crowd's
    proxy.wait_until(lambda: memory(proxy, "RssAnon") < 4 * MIB, "the memory to be returned")


def test_large_replies_that_nobody_reads(trusting, own):
    realms, proxy = trusting(issuers=100)
    own(Crowd(proxy, 300)).send(encode_request("GET", "/metrics") * 2)
    assert proxy.mint(headers=realms.bearer()).token
    assert dropped(proxy, "memory_limit") > 0


def test_ten_thousand_idle_connections_leave_memory_flat(capped, own):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 10_500:
        pytest.skip("needs 10,500 descriptors")
    proxy = capped().ready()
    own(Crowd(proxy, 2000)).send(b"")
    when_full = memory(proxy)
    for _ in range(8):
        own(Crowd(proxy, 1000))
        assert proxy.probe("/livez").status == 200
    assert memory(proxy) - when_full < MIB
    assert metric(proxy, "connections") <= FULL


STALLED = {
    "one byte": lambda: b"\x16",
    "most of a record": lambda: b"\x16\x03\x01\x40\x00" + bytes(16_000),
    "a huge hello, announced": lambda: b"\x16\x03\x01\x00\x04\x01\x02\x00\x00",
    "a whole hello": client_hello,
}


@pytest.mark.parametrize("kind", STALLED)
def test_full_listener_of_stalled_handshakes(capped_tls, own, kind):
    own(Crowd(capped_tls, FULL)).send(STALLED[kind]())
    assert capped_tls.mint().token
    assert dropped(capped_tls, "memory_limit") > 0


def test_full_listener_of_tls_connections(capped_tls, own):
    crowd = own(Crowd(capped_tls, FULL, capped_tls.tls))
    assert dropped(capped_tls, "memory_limit") == 0
    crowd.send(POST + b"X: " + b"x" * 15 * KIB)
    for sock in crowd.sockets:  # an unfinished record, which OpenSSL holds and we never see
        with contextlib.suppress(OSError):
            os.write(sock.fileno(), b"\x17\x03\x03\x40\x00" + bytes(16_000))
    assert 0 < crowd.send(b"").closed() < FULL
    assert capped_tls.mint().token, "a new handshake must find room, though it costs more than any of them"


def test_connections_with_long_client_chains(capped, own, authority, tmp_path):
    certificate, key = authority.issue()
    proxy = capped(TLS_CERT_FILE=certificate, TLS_KEY_FILE=key, TLS_CLIENT_CA_FILE=authority.file,
                   PROBE_ADDR="127.0.0.1:0").ready()
    chain = certificate.read_text() + authority.issue(["x"])[0].read_text() * 90
    proxy.tls = authority.client_context()
    proxy.tls.load_cert_chain(replace_file(tmp_path / "chain.pem", chain), key)
    own(Crowd(proxy, 250, proxy.tls))
    assert proxy.mint().token


def test_requests_waiting_for_the_log(capped, own):
    relay = LogRelay("pipe")
    proxy = capped(relay=relay, RATE_LIMIT=0).ready()
    crowds = [own(Crowd(proxy, 8)) for _ in range(16)]
    relay.stall()
    for crowd in crowds:
        crowd.send(POST + b"a:\n" * 15_000 + b"\r\n")
    relay.resume()
    proxy.wait_until(lambda: proxy.mint().status == 200, "a token")


def test_requests_waiting_for_the_signer(capped, plugin_proxy, plugin, own):
    proxy = capped(plugin_proxy, RATE_LIMIT=0).ready()
    gate = plugin.on_sign = Gate(plugin.sign)
    own(Crowd(proxy, FULL)).send(encode_request("POST", KEYS_ROUTE, "{}".ljust(12 * KIB)))
    gate.wait_held()
    assert proxy.probe("/livez").status == 200
    gate.open()


def test_verified_tokens_are_not_kept_while_the_signer_works(capped, plugin_proxy, plugin, own, tmp_path):
    realms = own(Realms()).up()
    trust = realms.trust.replace('"scopes": ["read"]', f'"role": "{ROLE}"')
    trust = trust.replace(', "subject_prefix": "0:"', "")
    proxy = capped(plugin_proxy, TRUST_FILE=replace_file(tmp_path / "trust.json", trust), RATE_LIMIT=0)
    realms.wait_resolved(proxy)
    gate = plugin.on_sign = Gate(plugin.sign)
    request = encode_request("POST", KEYS_ROUTE, headers=realms.bearer(groups=[{}] * 1300))
    own(Crowd(proxy, 100)).send(request)
    gate.wait_held(100)
    gate.open()
    proxy.wait_until(lambda: len(proxy.logs(decision="issued")) == 100, "each to be served")


def test_long_requests_are_not_kept_while_an_issuer_is_awaited(trusting, own):
    realms, proxy = trusting()
    realms.behaviour = hang
    form = exchange_form(realms.bearer(kid="unknown")["Authorization"].split()[1], scope="a " * 30_000)
    own(Crowd(proxy, 100)).send(encode_request("POST", EXCHANGE_ROUTE, form, FORM))
    proxy.wait_until(lambda: len(proxy.logs(decision="refused")) == 100, "each to be refused")


def test_both_listeners_share_one_budget(capped_tls, own):
    crowd = own(Crowd(capped_tls, FULL, capped_tls.tls))
    probes = own(Crowd(capped_tls, FULL, url=capped_tls.probe_url))
    probes.send(POST + b"X: " + b"x" * 7 * KIB)
    crowd.send(POST + b"X: " + b"x" * 15 * KIB)
    probes.send(b"x" * 24 * KIB)
    assert crowd.closed() + probes.closed() > FULL
    assert capped_tls.mint().token


def test_a_large_key_set_that_nobody_reads(capped, own, token_file):
    key = {"public_key": public_pem(rsa.generate_private_key(65537, 4096)).decode(),
           "creation_time": "2026-01-02T03:04:05Z"}
    data = {"keys": {n: key for n in range(1, 366)}, "capabilities": ["root"]}
    vault = own(Server(answer(200, {"data": data}))).up()
    proxy = capped(SIGNING_KEY_FILE=None, TRANSIT_KEY="k", VAULT_ADDR=vault.url, VAULT_TOKEN_FILE=token_file)
    crowd = own(Crowd(proxy.ready(), 1000)).send(encode_request("GET", JWKS_ROUTE))
    proxy.wait_until(lambda: crowd.readable() == 1000, "every reply to begin")
    assert crowd.closed() == 0
    assert len(proxy.get(JWKS_ROUTE).json["keys"]) == 365


def test_unverified_tokens_waiting_for_their_issuer(trusting, own):
    realms, proxy = trusting()
    realms.behaviour = hang
    header = realms.bearer(kid="unknown", groups=EMPTY_OBJECTS)
    own(Crowd(proxy, 100)).send(encode_request("POST", KEYS_ROUTE, headers=header))
    proxy.wait_until(lambda: len(proxy.logs(reason="invalid_token")) == 100, "each to be refused")
    assert len(realms.calls) > 1, "none of them waited"
    assert proxy.mint(headers=realms.bearer()).token


def test_ten_times_the_usual_size(trusting):
    realms, proxy = trusting(issuers=100, rules=1000, keys=200)
    assert proxy.verify(proxy.mint(headers=realms.bearer(12 * KIB)).token)["sub"] == "99:team-999:job"
    assert metric(proxy, "issuer_keys", issuer=realms.urls[-1]) == 200


def test_tokens_and_bodies_past_their_limits(trusting):
    realms, proxy = trusting()
    assert proxy.mint(headers=realms.bearer(23 * KIB)).token
    assert proxy.mint(headers=realms.bearer(groups=EMPTY_OBJECTS)).token
    nested = []
    for _ in range(40):
        nested = [nested]
    for header in [realms.bearer(25 * KIB), realms.bearer(groups=[{}] * 5000), realms.bearer(groups=nested)]:
        assert proxy.mint(headers=header).refusal == (401, "invalid_token")
    assert proxy.mint({"scopes": [{}] * 15_000}, realms.bearer()).refusal == (400, "invalid_request")


@pytest.mark.parametrize("entry, count, cause", [
    ("x" * MIB, 80, "limit"),
    ({}, 250_000, "values"),
    ({}, 19_000, "more than 1000 keys"),
], ids=["bytes", "values", "keys"])
def test_key_sets_past_their_limits(capped, own, tmp_path, entry, count, cause):
    realms = own(Realms())
    proxy = capped(TRUST_FILE=replace_file(tmp_path / "trust.json", realms.trust),
                   ISSUER_RETRY_INITIAL="50ms").ready()
    realms.behaviour = answer(200, {"keys": [entry] * count})
    realms.up()
    proxy.wait_log(cause, level="ERROR", issuer=realms.urls[0])


@pytest.mark.parametrize("content, cause", [
    (" " * (MIB + 1), "larger than the limit"),
    ('{"rules":[' + "{}," * 300_000 + "{}]}", "values"),
    ('{"rules":[' + "{}," * 10_000 + "{}]}", "10000"),
], ids=["bytes", "values", "rules"])
def test_trust_files_past_their_limits(trusting, tmp_path, content, cause):
    realms, proxy = trusting()
    issuers = json.dumps(json.loads(realms.trust)["issuers"])  # even a rejected file cuts off all others
    replace_file(tmp_path / "trust.json", content.replace("{", f'{{"issuers":{issuers},', 1))
    proxy.wait_until(lambda: proxy.logs(level="ERROR") or not proxy.running, "the file to be rejected")
    assert cause in proxy.logs(level="ERROR")[0]["error"]
    assert proxy.mint(headers=realms.bearer()).token


def test_no_core_dump(tmp_path):
    # The kernel hands the /proc files of a process that may not be dumped to group 0, so we need another.
    wrapper = ["setpriv", "--regid=65534", "--clear-groups"] if os.getgid() == 0 else []
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    wrapper += ["prlimit", f"--core={most}"]
    proxy = Proxy(tmp_path / "proxy.log", ["--dev"], {"LISTEN_ADDR": "127.0.0.1:0"}, wrapper)
    try:
        pid = proxy.ready().process.pid
        assert os.stat(f"/proc/{pid}").st_gid != 0
        assert os.stat(f"/proc/{pid}/mem").st_gid == 0
        proxy.send_signal(signal.SIGABRT)
        assert os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED  # not CLD_DUMPED
    finally:
        proxy.process.kill()
        proxy.process.wait()
