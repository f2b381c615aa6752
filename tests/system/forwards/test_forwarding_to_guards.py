"""Forwards and service token files with our own issuer, and a guard behind them."""

import json
import time

import pytest

from harness.crypto import Authority
from harness.services import CALLER, SERVICE, TOKEN_HEADER, Application, allow, service
from harness.sidecar import claims_of
from harness.support import wait_for
from harness.wall_clock import WallClock


def test_the_service_token_replaces_the_clients_and_authorization_passes(platform, application):
    front = platform.start(service(allow(CALLER))).forward(application.url)
    assert front.get(token="mine", headers={"Authorization": "Bearer the-users"}).status == 200
    headers = application.calls[0].headers
    (token,) = headers.get_all(TOKEN_HEADER)
    assert claims_of(token.removeprefix("Bearer "))["aud"] in (f"svc://{SERVICE}", [f"svc://{SERVICE}"])
    assert headers.get_all("Authorization") == ["Bearer the-users"]


def test_a_caller_gets_403_until_the_policy_names_it(platform, application):
    platform.start(service(allow("shop/other")))
    front = platform.forward(application.url)
    assert front.get().status == 403 and front.process.probe().status == 200
    platform.change(service(allow(CALLER)))
    front.process.wait_until(lambda: front.get().status == 200, "the grant")


@pytest.mark.parametrize("name, same_ca, advice", [
    ("reports.finance.svc", True, None), ("reports.finance.svc", False, "from no CA in OAUTH_CA_FILE"),
    *[(name, True, "is not for reports.finance.svc")
      for name in ("127.0.0.1", "other.finance.svc", "*.finance.svc")]])
def test_https_expects_the_services_certificate(platform, own, authority, tmp_path, name, same_ca, advice):
    """The system trusts the upstream's CA, which must not count."""
    upstream = own(Application(authority.server_context(hosts=[name]))).up()
    trusted = authority if same_ca else Authority(tmp_path)
    platform.start(service(allow(CALLER)))
    reply = platform.forward(upstream.url, OAUTH_CA_FILE=trusted.file, SSL_CERT_FILE=authority.file).get()
    assert (reply.status, len(upstream.calls)) == ((502, 0) if advice else (200, 1))
    assert not advice or advice in reply.text


def test_https_never_falls_back_to_a_plain_server(platform, authority):
    platform.start(service(allow(CALLER)))
    reply = platform.forward(platform.url.replace("http:", "https:"), OAUTH_CA_FILE=authority.file).get()
    assert reply.status == 502 and "if it is a plain HTTP server" in reply.text


def test_https_to_a_service_needs_the_issuers_ca(platform):
    entry = {"listen": platform.endpoint().address, "service": SERVICE, "url": "https://127.0.0.1:1"}
    sidecar = platform.sidecar(FORWARDS=json.dumps([entry]))
    sidecar.exits(2)
    assert "OAUTH_CA_FILE" in sidecar.stderr


def test_a_pure_guard_fetches_no_token(platform, application):
    platform.start(service(allow(CALLER))).guard(application.url)
    assert not platform.issuer.logs(msg="token issued") and not platform.issuer.logs(msg="token refused")


@pytest.mark.slow
def test_traffic_outlasts_ten_minutes_without_the_issuer_at_the_worst_time(platform, application, tmp_path):
    """The outage begins just as the token is due, so the clock is put forward by both spans."""
    clock = WallClock(tmp_path)
    caller = platform.identity(exp=int(time.time()) + 7200)
    front = platform.start(service(allow(CALLER))).forward(application.url, caller, **clock.settings)
    assert front.get().status == 200
    platform.issuer.stop()
    clock.jump(40 * 60)
    front.process.wait_log(msg="dependency failing")
    assert front.get().status == 200


@pytest.mark.slow
def test_forwards_and_files_recover_from_rotate_revoke(platform, application, launch, tmp_path):
    """The forward has the default TOKEN_CHECK_INTERVAL, so only the guard's invalid_token can help it."""
    managed = {"SIGNING_KEY_FILE": None, "KEY_STORE": tmp_path / "keys"}
    platform.start(service(allow(CALLER)), settings=managed)
    guard = platform.guard(application.url)
    front = platform.forward(guard.url)
    file = tmp_path / "reports.token"
    platform.sidecar(TOKEN_FILES=json.dumps([{"path": str(file), "audiences": [f"svc://{SERVICE}"]}]),
                     LISTEN_ADDR="none", TOKEN_CHECK_INTERVAL="2s").ready()
    old = file.read_text()
    assert front.get().status == guard.get(token=old).status == 200

    started = time.monotonic()
    launch("rotate", "--revoke", **platform.issuer.settings).exits(0)
    wait_for(lambda: guard.get(token=old).status == 401, "the guard to refuse the old key", 30)
    wait_for(lambda: front.get().status == 200, "the forward", 30)
    print(f"the forward worked after {time.monotonic() - started:.1f} s")
    assert time.monotonic() - started < 30
    wait_for(lambda: guard.get(token=file.read_text()).status == 200, "the file", 30)
