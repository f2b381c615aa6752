"""How a guard gets and keeps its certificate, and what its port does with and without one."""

import json
import ssl
import time

import pytest
from cryptography import x509

from harness.guards import Front, Stream, refresh
from harness.limits import metric
from harness.services import CALLER, SERVICE, allow, host_of, service
from harness.standin import answer
from harness.wall_clock import HOUR, WallClock

OPEN = {"anonymous": True, "requests": ["*"]}


class CertifyingFront(Front):
    """`certify` answers a request for a certificate, and `ca` replaces that of the view."""

    def __init__(self, platform):
        super().__init__(platform)
        self.certify, self.ca = self.ask_issuer, None

    def ask_issuer(self, call, name=SERVICE):
        identity = {"Authorization": f"Bearer {self._platform.identity(name)}"}
        reply = self._platform.issuer.request("POST", f"/services/{name}/certificate", call.body, identity)
        call.reply(reply.status, reply.body)

    def pass_on(self, call):
        if call.method == "POST":
            return self.certify(call)
        view = self._platform.issuer.request("GET", call.target, None,
                                             {"Authorization": call.headers["Authorization"]}).json
        call.reply(200, json.dumps({**view, "ca": self.ca or view["ca"]}).encode())

    def asked(self):
        return [call for call in self.calls if call.method == "POST"]


@pytest.fixture
def front(platform, own):
    platform.start_secure(service(OPEN, allow(CALLER)), service(name="finance/other"))
    return own(CertifyingFront(platform)).up()


@pytest.fixture
def quick_ca(tmp_path):
    """The CA's store is read as often as that of managed keys."""
    return {"SIGNING_KEY_FILE": None, "KEY_STORE": tmp_path / "keys", "KEY_ROTATION": "6s", "TOKEN_TTL": "5s"}


def verbose(guard):
    return guard.process.probe("/readyz?verbose").text


def plain_status(guard):
    tls, guard.tls = guard.tls, None
    try:
        return guard.get().status
    finally:
        guard.tls = tls


def test_one_port_takes_tls_and_plain_http(platform, application):
    guard = platform.start_secure(service(allow(CALLER))).guard(application.url)
    assert guard.get(token=platform.token()).status == 200
    assert guard.get().status == plain_status(guard) == 401
    assert "[+]certificate" in verbose(guard)
    expiry = metric(guard.process, "dependency_expiry_timestamp_seconds", name="certificate")
    assert expiry == pytest.approx(time.time() + 24 * HOUR, abs=120)


def test_without_a_ca_a_guard_is_ready_and_a_forward_says_what_it_lacks(platform, application, authority):
    guard = platform.start(service(OPEN, allow(CALLER))).guard(application.url)
    assert "certificate" not in verbose(guard)
    reply = platform.forward(guard.secure_url, OAUTH_CA_FILE=authority.file).get()
    assert reply.status == 502 and "the guard has no certificate yet" in reply.text
    assert not application.calls and guard.get().status == 200


def test_a_guard_that_cannot_reach_the_issuer_does_not_blame_the_policy(platform, application):
    guard = platform.guard(application.url, wait=False).listening()
    assert "has not got its policy from the issuer yet" in guard.get().text
    platform.start(service(name="finance/other"))
    guard.process.wait_until(lambda: "has no policy for this service" in guard.get().text, "the refusal")


def test_check_asks_for_the_certificate(platform, application):
    platform.start_secure(service(OPEN))
    check = platform.sidecar(SERVICE, "check", GUARD_SERVICE=SERVICE, GUARD_ADDR=platform.endpoint().address,
                             GUARD_UPSTREAM=application.url)
    check.exits(0)
    assert f"certificate ok: for {host_of(SERVICE)}" in check.stdout


@pytest.mark.parametrize("fault, cause", [
    ("key", "it is for another key"), ("name", "it is not for reports.finance.svc"),
    ("page", "cannot use the new certificate"), ("outage", "503")])
def test_a_reply_that_does_not_fit_is_not_used(platform, application, front, authority, fault, cause):
    front.certify = {"key": answer(200, authority.issue([host_of(SERVICE)])[0].read_bytes()),
                     "name": lambda call: front.ask_issuer(call, "finance/other"),
                     "page": answer(200, b"<html>"), "outage": answer(503)}[fault]
    guard = platform.guard(application.url, wait=False, ISSUER_URL=front.url)
    guard.process.wait_until(lambda: cause in verbose(guard), "the cause")
    assert "[-]certificate" in verbose(guard) and "[+]guard" in verbose(guard)
    with pytest.raises(ssl.SSLError, match="internal error"):
        guard.connect()
    front.certify = front.ask_issuer
    guard.process.ready()
    assert guard.get().status == 200
    assert all(b"PRIVATE" not in call.body for call in front.asked())


@pytest.mark.slow
def test_it_renews_by_half_its_life_and_serves_through_failures_until_it_expires(
        platform, application, own, tmp_path):
    clock = WallClock(tmp_path)
    platform.start_secure(service(OPEN, mode="audit"))
    front = own(CertifyingFront(platform)).up()
    guard = platform.guard(application.url, ISSUER_URL=front.url, **clock.settings)
    first, stream = guard.certificate(), own(Stream(guard, application))
    clock.jump(9 * HOUR)
    guard.process.wait_log(msg="the clock jumped forwards")
    assert guard.certificate() == first and len(front.asked()) == 1
    clock.jump(3 * HOUR)
    guard.process.wait_until(lambda: guard.certificate() != first, "the renewal")
    assert stream.flows()
    stream.close()

    front.certify = answer(403, {"error": "not_a_guard"})
    clock.jump(11 * HOUR)
    guard.process.wait_log(msg="dependency failing", dependency="certificate")
    assert "[+]certificate" in verbose(guard) and guard.get().status == 200
    clock.jump(2 * HOUR)
    guard.process.wait_until(lambda: "[-]certificate" in verbose(guard), "the expiry")
    guard.process.wait_until(lambda: guard.process.logs(msg="the clock jumped forwards")[3:], "the last jump")
    with pytest.raises(ssl.SSLError, match="internal error"):
        guard.connect()

    front.certify = front.ask_issuer
    guard.process.wait_until(lambda: "compare this machine's clock" in verbose(guard), "the cause")
    clock.set(0)
    guard.process.ready()


@pytest.mark.slow
def test_a_new_ca_is_followed_and_the_old_root_still_verifies(platform, application, quick_ca):
    platform.start_secure(service(OPEN, allow(CALLER)), settings=quick_ca)
    guard = platform.guard(application.url)
    before = x509.load_der_x509_certificate(guard.certificate()).issuer
    new_root = platform.replace_ca()
    guard.process.wait_until(lambda: x509.load_der_x509_certificate(guard.certificate()).issuer != before,
                             "the renewal")
    for root in (platform.ca_file, new_root):  # libcurl verifies the issuer by it, and the relay the guard
        assert platform.forward(guard.secure_url, OAUTH_CA_FILE=root).get().status == 200


@pytest.mark.slow
def test_while_replicas_disagree_about_the_ca_renewals_slow_down(platform, application, front):
    guard = platform.guard(application.url, ISSUER_URL=front.url)
    began = time.monotonic()
    front.ca = "ab" * 20
    refresh(guard, platform.token())
    guard.process.wait_until(lambda: len(front.asked()) == 4, "three renewals")
    assert time.monotonic() - began > 3  # they are 1 s and 2 s apart
    assert guard.get().status == 200


@pytest.mark.slow
def test_a_view_from_a_replica_with_the_earlier_ca_renews_nothing(platform, application, own, quick_ca):
    platform.start_secure(service(OPEN, allow(CALLER)), settings=quick_ca)
    front = own(CertifyingFront(platform)).up()
    root = x509.load_pem_x509_certificate(platform.ca_file.read_bytes())
    front.ca = root.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value.digest.hex()
    platform.replace_ca()
    guard = platform.guard(application.url, ISSUER_URL=front.url)
    for _ in range(3):  # they are a second apart, which is longer than the first pause
        refresh(guard, platform.token())
    assert len(front.asked()) == 1
