"""What reaches tokens and streams that a guard has already admitted, and what does not."""

import pytest

from harness.crypto import new_key, pem
from harness.guards import Stream, claims_of, refresh
from harness.inquiries import managed_keys
from harness.services import CALLER, allow, service, subject_of
from harness.support import replace_file

pytestmark = pytest.mark.slow

OTHER = "shop/other"


def test_stream_outlives_a_rotation_but_not_revoked_keys(platform, application, own, key_proxy, tmp_path):
    settings = managed_keys(tmp_path / "keys.json", "2s")
    guard = platform.start(service(allow([CALLER, OTHER])), settings=settings).guard(application.url)
    token = platform.token()
    stream = own(Stream(guard, application, token))
    other = own(Stream(guard, application, platform.token(OTHER)))
    guard.process.wait_until(lambda: "publishes no" in guard.get("/", token).text, "the key's retirement")
    assert stream.flows() and other.flows()

    platform.change(revoked=[{"claims": {"sub": subject_of(OTHER)}}])
    refresh(guard, token)
    other.wait_cut()
    assert stream.flows()

    key_proxy("rotate", "--revoke", **settings).exits(0)
    refresh(guard, token)
    stream.wait_cut()


def test_stream_is_cut_when_a_key_file_is_replaced(platform, application, own, key_file):
    guard = platform.start(service(allow(CALLER))).guard(application.url)
    stream = own(Stream(guard, application, platform.token()))
    platform.issuer.stop()
    replace_file(key_file, pem(new_key()))
    assert guard.get("/", platform.start().token()).status == 200
    stream.wait_cut()


def test_revoked_callers_stream_does_not_go_on_as_anonymous(platform, application, own):
    guard = platform.start(service(allow(CALLER), {"anonymous": True, "requests": ["*"]})).guard(
        application.url)
    token = platform.token()
    named, nameless = own(Stream(guard, application, token)), own(Stream(guard, application))
    assert application.calls[0].headers["X-Auth-Subject"] == subject_of(CALLER)
    platform.change(revoked=[{"claims": {"jti": claims_of(token)["jti"]}}])
    refresh(guard, token)
    guard.process.wait_log("revoked", msg="request cut")
    named.wait_cut()
    assert nameless.flows()
    nameless.close()


def test_rejected_file_keeps_the_services_and_its_revocations_arrive(platform, application):
    guard = platform.start(service(allow([CALLER, OTHER], "GET /a"))).guard(application.url)
    kept, revoked = platform.token(), platform.token(OTHER)
    assert guard.get("/a", revoked).status == 200
    platform.write(services=[service(allow(CALLER), allow(CALLER, "no pattern"))],
                   revoked=[{"claims": {"sub": subject_of(OTHER)}}])
    platform.issuer.wait_log(msg="trust file rejected, but its new deny and revoked entries took effect")
    refresh(guard, kept)
    assert guard.get("/a", revoked).status == 401
    assert [guard.get(target, kept).status for target in ("/a", "/b")] == [200, 403]
