"""TLS on the main listener: what it accepts, client certificates, and reloading."""

import contextlib
import ssl
import subprocess

import pytest
from cryptography import x509

from harness import crypto
from harness.client import Connection
from harness.crypto import Authority
from harness.limits import LIVEZ, Crowd, dropped, metric
from harness.proxy import MINT
from harness.standin import Gate
from harness.support import PATIENCE, mount_secret, replace_file, require_program

pytestmark = pytest.mark.libraries


def secure(proxy, context):
    proxy.tls = context
    return proxy.ready()


def client_of(server_authority, identity):
    context = server_authority.client_context()
    context.load_cert_chain(*identity)
    return context


def is_turned_away(proxy, context):
    """Under TLS 1.3 the client learns of it only when it reads."""
    try:
        with Connection(proxy.url, context) as caller:
            caller.send(MINT).receive()
    except (ssl.SSLError, ConnectionError):
        return True
    return False


def presented(proxy):
    with proxy.connect() as caller:
        return caller.socket.getpeercert(binary_form=True)


def der(certificate):
    return ssl.PEM_cert_to_DER_cert(certificate.read_text())


@pytest.fixture
def files(authority):
    certificate, key = authority.issue()
    return {"TLS_CERT_FILE": certificate, "TLS_KEY_FILE": key, "PROBE_ADDR": "127.0.0.1:0"}


@pytest.fixture
def proxy(key_proxy, files, authority):
    return secure(key_proxy(**files), authority.client_context())


@pytest.fixture
def clients(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def mutual(key_proxy, files, authority, clients):
    """A proxy that requires a certificate from `clients`."""
    proxy = key_proxy(**files, TLS_CLIENT_CA_FILE=clients.file, RATE_LIMIT=0)
    return secure(proxy, client_of(authority, clients.issue(["alice"])))


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_pipelined_and_large_requests(proxy, version):
    proxy.tls.minimum_version = proxy.tls.maximum_version = version
    with proxy.connect() as caller:
        caller.send(MINT + LIVEZ + MINT)
        assert [caller.receive().status for _ in range(3)] == [200] * 3
        assert not caller.socket.session.has_ticket
    assert proxy.verify(proxy.mint("{}".ljust(60_000), {"X-Padding": "x" * 30_000}).token)


@pytest.mark.parametrize("options, accepted", [
    (["-tls1_2"], True),
    (["-tls1_3", "-groups", "P-384:P-256"], True),
    (["-tls1_3", "-groups", "P-384"], False),
    (["-tls1_1", "-cipher", "ALL:@SECLEVEL=0"], False),
    (["-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA256"], False),
    (["-tls1_3", "-groups", "ffdhe8192"], False),
], ids=["1.2", "1.3", "P-384 only", "1.1", "CBC", "finite field"])
def test_protocols_and_ciphers(proxy, options, accepted):
    command = [require_program("openssl"), "s_client", "-connect", proxy.address(), *options]
    result = subprocess.run(command, input="", capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode == 0) == accepted, result.stderr
    assert dropped(proxy, "tls") == (not accepted)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["RS256", "ES384"])
def test_other_kinds_of_key(key_proxy, tmp_path, monkeypatch, algorithm):
    monkeypatch.setattr(crypto, "new_key", crypto.ALGORITHMS[algorithm])
    authority = Authority(tmp_path)
    certificate, key = authority.issue()
    proxy = key_proxy(TLS_CERT_FILE=certificate, TLS_KEY_FILE=key, TLS_CLIENT_CA_FILE=authority.file)
    assert secure(proxy, client_of(authority, authority.issue())).mint().token


def test_plain_http_gets_nothing(key_proxy, files):
    proxy = key_proxy(**files, LOG_LEVEL="debug").ready()
    Connection(proxy.url).close()
    with Connection(proxy.url) as caller:
        assert b"HTTP" not in caller.send(MINT).rest()
    assert proxy.wait_log(msg="TLS handshake failed")["error"] == "http request"
    assert dropped(proxy, "tls") == 1, "a port check that only connects is no failure"
    assert not proxy.logs(decision="issued")


def test_client_certificate_is_in_the_audit_line(mutual):
    assert mutual.verify(mutual.mint().token)
    assert "CN=alice" in mutual.wait_log(decision="issued")["certificate"]


def test_certificate_without_a_subject_goes_by_its_other_name(mutual, authority, clients, monkeypatch):
    named = crypto._name
    monkeypatch.setattr(crypto, "_name", lambda text: x509.Name([]) if text == "bob.test" else named(text))
    mutual.tls = client_of(authority, clients.issue(["bob.test"]))
    assert mutual.mint().token
    assert mutual.wait_log(decision="issued")["certificate"] == "DNS:bob.test"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_other_clients_are_turned_away(mutual, authority, clients, version):
    contexts = {"none": authority.client_context(),
                "from the server's own CA": client_of(authority, authority.issue(["alice"])),
                "expired": client_of(authority, clients.issue(["alice"], days_left=-1))}
    for name, context in contexts.items():
        context.maximum_version = version
        assert is_turned_away(mutual, context), name
    assert dropped(mutual, "tls") == len(contexts)
    assert not mutual.logs(decision="issued")


def test_kept_connection_ends_with_the_trust_in_its_ca(mutual, authority, clients, tmp_path):
    successor = Authority(tmp_path)
    bob = client_of(authority, successor.issue(["bob"]))
    assert is_turned_away(mutual, bob)
    with mutual.connect() as alice:
        assert alice.send(MINT).receive().token
        replace_file(clients.file, clients.file.read_bytes() + successor.file.read_bytes())
        mutual.wait_log(msg="file reloaded")
        assert alice.send(MINT).receive().token

        with Connection(mutual.url, bob) as kept:
            replace_file(clients.file, successor.file.read_bytes())
            mutual.wait_until(lambda: len(mutual.logs(msg="file reloaded")) == 2, "the second reload")
            assert kept.send(MINT).receive().token
        with pytest.raises((ssl.SSLError, ConnectionError)):
            alice.send(MINT).receive()
    assert is_turned_away(mutual, mutual.tls)
    assert len(mutual.logs(decision="issued")) == 3


@pytest.mark.slow
def test_kept_connection_ends_with_its_certificate(mutual, authority, clients):
    context = client_of(authority, clients.issue(["brief"], days_left=5 / 86400))
    with Connection(mutual.url, context) as caller:
        assert caller.send(MINT).receive().token
        mutual.wait_until(lambda: is_turned_away(mutual, context), "the certificate to expire")
        with pytest.raises((ssl.SSLError, ConnectionError)):
            caller.send(MINT).receive()


def test_renewal_keeps_open_connections_and_requests(plugin_proxy, plugin, authority, tmp_path):
    def mount():
        certificate, key = authority.issue()
        both = certificate.read_bytes() + key.read_bytes()
        return der(certificate), mount_secret(tmp_path / "secret", "tls.pem", both)

    first, path = mount()
    proxy = secure(plugin_proxy(TLS_CERT_FILE=path, TLS_KEY_FILE=path), authority.client_context())
    gate = plugin.on_sign = Gate(plugin.sign)
    with proxy.connect() as idle, proxy.connect() as waiting:
        waiting.send(MINT)
        gate.wait_held()
        assert presented(proxy) == first
        second, _ = mount()
        proxy.wait_until(lambda: presented(proxy) == second, "the new certificate")
        gate.open()
        assert waiting.receive().token
        assert idle.send(MINT).receive().token


@pytest.mark.slow
def test_certificate_that_arrives_before_its_key(proxy, files, authority):
    old = der(files["TLS_CERT_FILE"])
    certificate, key = authority.issue()
    replace_file(files["TLS_CERT_FILE"], certificate.read_bytes())
    proxy.wait_log("cannot be used with the key", level="ERROR")
    assert (presented(proxy), metric(proxy, "files_rejected")) == (old, 1)
    replace_file(files["TLS_KEY_FILE"], key.read_bytes())
    proxy.wait_until(lambda: metric(proxy, "files_rejected") == 0, "both files to be accepted")
    assert presented(proxy) == der(certificate)


def test_emptied_ca_file_does_not_open_the_door(mutual, authority, clients):
    replace_file(clients.file, "")
    mutual.wait_log("no PEM block", level="ERROR")
    assert is_turned_away(mutual, authority.client_context())
    assert mutual.mint().token


@pytest.mark.parametrize("setting, content, cause", [
    ("TLS_KEY_FILE", 1, "cannot be used with the key"),
    ("TLS_KEY_FILE", 0, "must hold one private key"),
    ("TLS_CERT_FILE", 1, "holds no certificate"),
    ("TLS_CLIENT_CA_FILE", 1, "holds no certificate"),
])
def test_wrong_file_stops_the_start(key_proxy, files, authority, setting, content, cause):
    proxy = key_proxy(**{**files, setting: authority.issue()[content]}).exits(2)
    assert cause in proxy.stderr
    assert not proxy.logs(msg="listening", listener="main")


def test_stalled_handshakes_give_way(proxy, own):
    """Under ASan, this also covers freeing one handshake from inside another."""
    announced_hello = b"\x16\x03\x01\x00\x04\x01\x02\x00\x00"
    crowd = own(Crowd(proxy, 100)).send(announced_hello)
    assert dropped(proxy, "memory_limit") >= 50
    assert crowd.closed() < 100
    assert proxy.mint().token


def test_callers_that_vanish_while_held(plugin_proxy, plugin, files, authority):
    proxy = secure(plugin_proxy(**files), authority.client_context())
    gate = plugin.on_sign = Gate(plugin.sign)
    with contextlib.closing(Crowd(proxy, 8, proxy.tls)) as crowd:
        crowd.send(MINT)
        gate.wait_held(8)
    gate.open()
    proxy.wait_until(lambda: metric(proxy, "connections", listener="main") == 0, "their connections to go")
    assert proxy.mint().token
