"""The release build under a CPU limit of 100m: a probe never waits behind a flood, and the excess is shed."""

import contextlib
import json
import signal
import time
from collections import Counter

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.cgroup import CpuLimit
from harness.client import encode_request
from harness.crypto import new_key, pem
from harness.limits import Crowd, client_hello, cpu_seconds, metric
from harness.proxy import KEYS_ROUTE, MINT
from harness.services import allow, service
from harness.support import PATIENCE, replace_file
from harness.trust import Realms, resolved

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("release_build")]

# The chart's probe timeout of 3 s, in the CPU that 100m gives. Unlike seconds, no busy machine stretches it.
PROBE_BUDGET = 0.3
SETTINGS = {"PROBE_ADDR": "127.0.0.1:0", "RATE_LIMIT": 0, "SHUTDOWN_TIMEOUT": "0s"}


@pytest.fixture(scope="module")
def rsa_4096():
    return rsa.generate_private_key(65537, 4096)


@pytest.fixture
def flood(own):
    """flood(proxy, count, data, is_over) sends the data on all connections at once, and keeps probing."""
    def run(proxy, count, data, is_over, url=None):
        crowd = own(Crowd(proxy, count, url=url)).send(b"")
        with contextlib.closing(CpuLimit(proxy, 100)):
            proxy.send_signal(signal.SIGSTOP)
            for sock in crowd.sockets:
                sock.send(data)
            proxy.send_signal(signal.SIGCONT)
            waits = []

            def probe():
                started = cpu_seconds(proxy), time.monotonic()
                assert proxy.probe("/livez").status == 200
                waits.append((cpu_seconds(proxy) - started[0], time.monotonic() - started[1]))
                return is_over(crowd)
            proxy.wait_until(probe, "the flood to be dealt with")
        cpu, seconds = map(max, zip(*waits))
        print(f"slowest of {len(waits)} probes: {seconds:.2f} s, {cpu * 1000:.0f} ms of CPU")
        assert cpu < PROBE_BUDGET
        return crowd
    return run


def all_answered(crowd):
    return crowd.readable() == len(crowd.sockets)


def status_of(sock):
    sock.settimeout(PATIENCE)
    return int(sock.recv(12)[9:])


def statuses(crowd):
    return Counter(map(status_of, crowd.sockets))


def test_flood_of_signatures(key_proxy, flood, rsa_4096, tmp_path):
    proxy = key_proxy(SIGNING_KEY_FILE=replace_file(tmp_path / "rsa.pem", pem(rsa_4096)), **SETTINGS).ready()
    answers = statuses(flood(proxy, 1000, MINT, all_answered))
    assert answers.keys() == {200, 503}
    assert metric(proxy, "refusals_total", reason="overloaded") == answers[503]
    assert len(proxy.logs(decision="issued")) == answers[200]
    assert proxy.mint().token


def test_flood_of_handshakes(key_proxy, flood, authority, rsa_4096, monkeypatch):
    monkeypatch.setattr("harness.crypto.new_key", lambda: rsa_4096)
    certificate, key = authority.issue()
    proxy = key_proxy(TLS_CERT_FILE=certificate, TLS_KEY_FILE=key, **SETTINGS).ready()
    proxy.tls = authority.client_context()
    flood(proxy, 1000, client_hello(), all_answered)
    assert proxy.mint().token


def test_flood_of_handshakes_at_a_guard(platform, application, flood):
    guard = platform.start_secure(service(allow("shop/web"))).guard(application.url, SHUTDOWN_TIMEOUT="0s")
    flood(guard.process, 1000, client_hello(), all_answered, guard.url)
    assert guard.get(token=platform.token()).status == 200


def test_flood_of_header_lines(key_proxy, flood):
    proxy = key_proxy(**SETTINGS).ready()
    flood(proxy, 1000, b"GET /livez HTTP/1.1\r\nHost: a\r\n" + b"a:\n" * 2700 + b"\r\n", all_answered)
    assert proxy.mint().token


@pytest.mark.parametrize("refresh", ["quick", "hung"])
def test_flood_of_forged_tokens(key_proxy, flood, own, tmp_path, refresh):
    """Without a kid each is tried against 16 keys, and again once the keys have been fetched anew."""
    realms = own(Realms()).up()
    export = jwt.algorithms.ECAlgorithm.to_jwk
    realms.keys += [json.loads(export(new_key("ES384").public_key())) for _ in range(16)]
    proxy = key_proxy(TRUST_FILE=replace_file(tmp_path / "trust.json", realms.trust), **SETTINGS)
    realms.wait_resolved(proxy)
    if refresh == "hung":
        realms.behaviour = lambda call: None
    forged = jwt.encode({"iss": realms.urls[0]}, new_key("ES384"), "ES384")
    request = encode_request("POST", KEYS_ROUTE, headers={"Authorization": f"Bearer {forged}"})
    assert statuses(flood(proxy, 300, request, all_answered)).keys() <= {401, 503}
    assert proxy.mint(headers=realms.bearer()).token


def test_forged_tokens_keep_no_good_caller_from_the_signer(transit_proxy, transit, idp, trust_file, own):
    idp.add_key("ES384")
    proxy = resolved(transit_proxy(transit, TRUST_FILE=trust_file.write([idp.entry()], [idp.rule()])), idp)
    forged, good = (encode_request("POST", KEYS_ROUTE, headers={"Authorization": f"Bearer {token}"})
                    for token in (idp.token(key=new_key("ES384")), idp.token()))
    crowd = own(Crowd(proxy, 950)).send(b"")
    proxy.send_signal(signal.SIGSTOP)
    requests = ([forged] * 94 + [good]) * 10
    for sock, request in zip(crowd.sockets, requests):
        sock.send(request)
    proxy.send_signal(signal.SIGCONT)
    answers = list(map(status_of, crowd.sockets))
    served = {(request, status) for request, status in zip(requests, answers) if status != 503}
    assert served == {(good, 200), (forged, 401)}
    # On a slow machine, the end of the queue waits too long for the CPU. Nothing else may be shed.
    too_late = "the proxy has more requests than it can serve; try again"
    proxy.wait_until(lambda: len(proxy.logs(error=too_late)) == answers.count(503), "a cause for each 503")


def test_flood_of_requests_for_large_metrics(key_proxy, flood, own, tmp_path):
    realms = own(Realms(issuers=200)).up()
    proxy = key_proxy(TRUST_FILE=replace_file(tmp_path / "trust.json", realms.trust), SHUTDOWN_TIMEOUT="0s")
    flood(realms.wait_resolved(proxy), 500, encode_request("HEAD", "/metrics"), all_answered)
