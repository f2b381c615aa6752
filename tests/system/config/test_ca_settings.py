"""CA_STORE, SECURE_ADDR and SECURE_NAMES: what they refuse, and what the commands and probes then say."""

import subprocess

import pytest
from cryptography import x509

from harness.proxy import BINARY
from harness.services import allow, service
from harness.support import PATIENCE, replace_file

SECURE = {"CA_STORE": "ca.json", "SECURE_ADDR": "127.0.0.1:8443", "SECURE_NAMES": "localhost"}
SERVICE = service(allow("shop/web"))


@pytest.fixture
def run(tmp_path):
    def result_of(*arguments, **changes):
        environment = {name: value for name, value in {**SECURE, **changes}.items() if value is not None}
        return subprocess.run([BINARY, *arguments], env=environment, cwd=tmp_path, capture_output=True,
                              text=True, timeout=PATIENCE)
    return result_of


@pytest.mark.parametrize("changes, message", [
    ({"CA_STORE": None}, "CA_STORE: it is missing, and SECURE_ADDR needs it"),
    ({"SECURE_NAMES": None}, "SECURE_NAMES: it is missing, and SECURE_ADDR needs it"),
    ({"SECURE_ADDR": None}, "SECURE_ADDR: it is missing, and SECURE_NAMES needs it"),
    ({"TLS_CLIENT_CA_FILE": "/dev/null"}, "SECURE_ADDR: it cannot be set with TLS_CLIENT_CA_FILE"),
    ({"CA_STORE": "secrets:ca"}, "CA_STORE: write secret:NAME"),
    ({"CA_STORE": "secret:ca"}, "CA_STORE: "),
    ({"KEY_STORE": "./ca.json"}, "CA_STORE: it is also KEY_STORE"),
    ({"KEY_STORE": "secret:a", "CA_STORE": "Secret: a"}, "CA_STORE: it is also KEY_STORE"),
    ({"TOKEN_FILE": "./ca.json"}, "is also CA_STORE, which would be overwritten"),
    *(({"SECURE_NAMES": f"ok.test,{name}"}, "is not a DNS name or an IP address") for name in
      ["*.a.test", "https://a.test", "a.test:8443", "10.0.0.256", "a..test", "-a.test", "a_b", "[a.test]",
       ".", "[", "bücher.test", "a" * 64, "a." * 127 + "a", "DNS:a.test"]),
    ({"SECURE_NAMES": ","}, "from 1 to 32 names"),
    ({"SECURE_NAMES": ",".join(f"a{n}" for n in range(33))}, "from 1 to 32 names"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_a_mistake_is_refused_with_its_cause(run, changes, message):
    result = run("check", "--dev", **changes)
    assert result.returncode == 2 and message in result.stderr, result


def test_check_and_one_token_make_no_ca(run, tmp_path):
    result = run("check", "--dev")
    assert result.returncode == 0 and "[+]ca ok" in result.stdout, result
    assert run("token", "--dev").returncode == 0
    assert not (tmp_path / "ca.json").exists()


def test_a_damaged_store_fails_the_ca_check_alone_and_is_kept(run, launch, tmp_path):
    store = replace_file(tmp_path / "ca.json", "damaged")
    result = run("check", "--dev")
    assert result.returncode == 1 and "[-]ca failed" in result.stdout, result
    proxy = launch("--dev", **{**SECURE, "CA_STORE": store, "SECURE_ADDR": "127.0.0.1:0",
                               "LISTEN_ADDR": "127.0.0.1:0"})
    proxy.wait_until(lambda: str(store) in proxy.probe("/readyz?verbose").text, "the cause")
    assert (proxy.probe().status, proxy.probe("/readyz?exclude=ca").status) == (503, 200)
    assert store.read_text() == "damaged"


def test_names_are_taken_as_people_type_them(platform):
    platform.start_secure(SERVICE, settings={"SECURE_NAMES": "Issuer.Test., 127.0.0.1\r\n[::1] issuer.test,"})
    names = x509.load_der_x509_certificate(platform.secure.certificate()).extensions.get_extension_for_class(
        x509.SubjectAlternativeName).value
    assert [str(name.value) for name in names] == ["issuer.test", "127.0.0.1", "::1"]


def test_the_secure_listener_is_enough(platform, run, application):
    platform.start_secure(SERVICE, settings={"PROBE_ADDR": "127.0.0.1:0"})
    platform.issuer.stop()
    platform.start_secure(settings={"LISTEN_ADDR": "none"})
    guard = platform.guard(application.url)
    assert "[+]certificate ok" in guard.process.probe("/readyz?verbose").text
    result = run("probe", "/readyz?verbose", LISTEN_ADDR="none", SECURE_ADDR=platform.secure.address)
    assert result.returncode == 0 and result.stdout.count("[+]ca ok") == 1, result
    assert 'token_issuer_connections{listener="secure"}' in platform.issuer.probe("/metrics").text
    assert '"certificate"' in platform.issuer.probe("/statusz").text


def test_a_stop_lets_a_secure_request_finish(platform):
    platform.start_secure(SERVICE)
    with platform.secure.connect() as connection:
        connection.sendall(b"POST /introspect HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n"
                           b"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 7\r\n\r\n")
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        platform.issuer.process.terminate()
        platform.issuer.wait_until(lambda: platform.issuer.logs(msg="stopping"), "the stop")
        connection.sendall(b"token=a")
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
    platform.issuer.exits(0)
