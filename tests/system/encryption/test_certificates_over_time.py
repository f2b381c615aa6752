"""Certificates as the hours pass, with the issuer up and with it down."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import Connection
from harness.guards import refresh
from harness.limits import metric
from harness.services import CALLER, SERVICE, allow, service
from harness.support import wait_for
from harness.wall_clock import HOUR, WallClock

pytestmark = pytest.mark.slow

MINUTE = 60
X509_V_FLAG_NO_CHECK_TIME = 0x200000
OPEN = service({"anonymous": True, "requests": ["*"]})


def failing_checks(guard):
    lines = guard.process.probe("/readyz?verbose").text.splitlines()
    return {line[3:].split()[0] for line in lines if line.startswith("[-]")}


def test_no_request_fails_while_certificates_renew_three_times(platform, application, tmp_path):
    """All three share one clock. It moves in steps, each shorter than the hour that a view lasts."""
    clock = WallClock(tmp_path)

    def lasting(account):
        return platform.identity(account, exp=int(time.time()) + 100 * HOUR)

    platform.start_secure(service(allow(CALLER)), settings={**clock.settings, "TOKEN_TTL": "12h"})
    guard = platform.guard(application.url, caller=lasting(SERVICE), **clock.settings)
    forward = platform.forward(guard.secure_url, lasting(CALLER), **clock.settings)
    token = platform.token()
    servers = platform.secure, guard
    for server in servers:
        server.tls.verify_flags |= X509_V_FLAG_NO_CHECK_TIME  # the forward checks it, by the moved clock
    seen = [{server.certificate()} for server in servers]
    done = threading.Event()

    def advance(seconds):
        clock.jump(seconds)
        wait_for(lambda: refresh(guard, token) or metric(guard.process, "guard_view_age_seconds") < MINUTE,
                 "a fresh view")
        for certificates, server in zip(seen, servers):
            certificates.add(server.certificate())

    def keep(ask):
        statuses = []
        while not done.wait(0.01):
            statuses.append(ask().status)
        return statuses

    advance(11 * HOUR)  # in which nothing is due
    wait_for(lambda: forward.get().status == 200, "the forward's token")
    with Connection(forward.url) as kept, ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(keep, ask) for ask in (
            forward.get, forward.get, lambda: kept.request("GET", "/"),
            lambda: platform.secure.get("/ca.pem"))]
        try:
            while min(map(len, seen)) < 4:
                assert clock.offset < 42 * HOUR, "too few renewals"
                advance(55 * MINUTE)
        finally:
            done.set()
        statuses = [status for load in loads for status in load.result()]
    print(f"{len(statuses)} requests until hour {clock.offset / HOUR:.0f}")
    assert set(statuses) == {200}
    assert list(map(len, seen)) == [4, 4]


@pytest.mark.parametrize("first, issuers_lag, lasts", [
    ("guard", 0, HOUR),
    ("certificate", 23 * HOUR + 30 * MINUTE, 30 * MINUTE),  # its certificates have half an hour left
])
def test_without_the_issuer_a_guard_serves_until_something_runs_out(
        platform, application, tmp_path, first, issuers_lag, lasts):
    clock = WallClock(tmp_path)
    platform.start_secure(OPEN, settings=WallClock(tmp_path, -issuers_lag, "issuers-clock").settings)
    guard = platform.guard(application.url, **clock.settings)
    platform.issuer.stop()

    clock.set(lasts - 2 * MINUTE)
    guard.process.wait_log(msg="the clock jumped forwards")
    guard.process.wait_retries(SERVICE, 2)
    assert (guard.get().status, guard.process.probe().status) == (200, 200)

    clock.set(lasts + 2 * MINUTE)
    guard.process.unready()
    assert failing_checks(guard) == {first}

    platform.start_secure(settings=clock.settings)
    guard.process.ready()
    assert guard.get().status == 200
