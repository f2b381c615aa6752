"""A CA is kept for ever, so it must not depend on the clock of the machine that made it."""

import pytest

from harness.services import CALLER, allow, service, strict_context
from harness.wall_clock import HOUR, WallClock

pytestmark = pytest.mark.slow


def test_the_first_ca_works_once_the_clock_is_corrected(platform, tmp_path):
    clock = WallClock(tmp_path, 1000 * HOUR)
    issuer = platform.start_secure(service(allow(CALLER)), settings=clock.settings).issuer
    clock.set(0)
    issuer.wait_until(lambda: len(issuer.logs(msg="certificate loaded")) > 1, "the renewal")
    assert platform.secure.get("/ca.pem").status == 200


def test_a_replacement_by_a_fast_clock_strands_no_pod(platform, launch, tmp_path):
    issuer = platform.start_secure(service(allow(CALLER)), settings={
        "SIGNING_KEY_FILE": None, "KEY_STORE": tmp_path / "keys.json", "KEY_ROTATION": "6s",
        "TOKEN_TTL": "3s"}).issuer
    launch("rotate", "--revoke", **issuer.settings, **WallClock(tmp_path, 5 * HOUR).settings).exits(0)
    issuer.wait_until(lambda: len(issuer.logs(msg="certificate loaded")) > 1, "the renewal")
    for root in (platform.ca_file, platform.save_ca()):
        platform.secure.tls = strict_context(root)
        assert platform.secure.get("/ca.pem").status == 200
