"""GET /services/NAMESPACE/NAME/view: who gets it, what a poll costs, and which errors drop a view."""

import json
import time

import pytest

from harness.client import encode_request
from harness.crypto import new_key, pem
from harness.inquiries import VIEW_ROUTE, get_view, managed_keys
from harness.limits import MIB, dropped, memory, metric
from harness.proxy import ISSUER
from harness.services import CALLER, SERVICE, allow, service, subject_of
from harness.support import replace_file


@pytest.fixture
def guard(platform):
    return platform.identity(SERVICE)


def test_an_unchanged_view_is_not_sent_or_logged(platform, guard):
    proxy = platform.start(service(allow(CALLER))).issuer
    first = get_view(proxy, guard)
    assert first.status == 200 and CALLER in json.dumps(first.json)
    assert all(kid in first.text for kid in proxy.published_keys())
    etag = first.headers["ETag"]
    for known in (etag, f'"other", W/{etag}'):
        again = get_view(proxy, guard, etag=known)
        assert (again.status, again.headers["ETag"], again.headers["Age"]) == (304, etag, "0")
    assert get_view(proxy, guard, etag='"other"').body == first.body
    assert get_view(proxy, platform.identity(CALLER), etag=etag).status == 403
    assert metric(proxy, "requests_total", route=VIEW_ROUTE, code=304) == 2
    assert len(proxy.logs(route=VIEW_ROUTE)) == 1


@pytest.mark.slow
def test_the_tag_changes_with_what_the_guard_needs_and_with_nothing_else(platform, guard, key_file):
    proxy = platform.start(service(allow(CALLER))).issuer

    def tag():
        return get_view(proxy, guard).headers["ETag"]
    tags = [tag()]
    platform.change(service(allow(CALLER)), service(name="ops/other"))
    assert tag() == tags[0]
    platform.change(service(allow("shop/other")))
    tags.append(tag())
    platform.change(revoked=[{"claims": {"jti": "leaked"}}])
    tags.append(tag())
    assert len(set(tags)) == 3
    replace_file(key_file, pem(new_key()))
    proxy.wait_until(lambda: tag() not in tags, "the new key")


def test_a_rejected_files_revocation_reaches_the_view(platform, guard):
    proxy = platform.start(service(allow(CALLER))).issuer
    assert get_view(proxy, guard).status == 200
    platform.write(services=[service(allow("shop/other"), mode="typo")],
                   revoked=[{"claims": {"jti": "leak"}}])
    proxy.wait_log("took effect")
    view = json.dumps(get_view(proxy, guard).json)
    assert "leak" in view and CALLER in view and "shop/other" not in view


def test_replicas_agree_on_the_tag(platform, guard, key_proxy):
    platform.start(service(allow(CALLER)), revoked=[{"claims": {"jti": "leaked"}}])
    other = key_proxy(**{**platform.settings, "LISTEN_ADDR": "127.0.0.1:0"}).ready()
    assert get_view(other, guard, etag=get_view(platform.issuer, guard).headers["ETag"]).status == 304


def test_it_is_also_below_the_issuers_path(platform, guard):
    proxy = platform.start(service(), settings={"TOKEN_ISSUER": ISSUER + "/sso/"}).issuer
    assert [get_view(proxy, guard, prefix=each).status for each in ("", "/sso", "/x")] == [200, 200, 404]


def test_only_a_sure_answer_drops_a_view(platform, guard, late_idp):
    issuers = platform.document["issuers"] + [late_idp.entry(subject_prefix="late:", resolve="background")]
    proxy = platform.start(service(), issuers=issuers).issuer
    assert get_view(proxy, platform.identity(CALLER)).refusal == (403, "not_a_guard")
    assert get_view(proxy, guard, "finance/other").refusal == (404, "unknown_service")
    in_doubt = {None: "invalid_token", "junk": "invalid_token", late_idp.token(): "issuer_unresolved",
                platform.identity(CALLER, exp=int(time.time()) - 5): "invalid_token",
                platform.identity(CALLER, aud="other"): "invalid_token",
                platform.outsider(key=new_key()): "invalid_token"}
    for name in (SERVICE, "finance/other"):
        assert {each: get_view(proxy, each, name).refusal[1] for each in in_doubt} == in_doubt
    for name in ("finance", "Finance/reports", "finance/reports/x", "finance%2Freports", "/"):
        assert get_view(proxy, guard, name).refusal == (404, "not_found")
    assert proxy.request("POST", f"/services/{SERVICE}/view").status == 405


@pytest.mark.parametrize("section", ["deny", "revoked"])
def test_a_guard_can_be_shut_out(platform, guard, section):
    proxy = platform.start(service(), **{section: [{"claims": {"sub": subject_of(SERVICE)}}]}).issuer
    assert get_view(proxy, guard).refusal == (403, "not_a_guard")
    assert get_view(proxy, platform.identity("finance/other")).status == 200


def test_a_replica_that_is_not_ready_says_so(platform, guard, late_idp, key_proxy):
    required = late_idp.entry(subject_prefix="late:", resolve="required")
    platform.write(services=[service()], issuers=platform.document["issuers"] + [required])
    proxy = key_proxy(**platform.settings)
    assert get_view(proxy, guard, "finance/other").refusal == (503, "not_ready")
    late_idp.up()
    assert get_view(proxy.ready(), guard).status == 200


@pytest.mark.slow
def test_keys_that_are_not_current_are_in_no_view(platform, guard, tmp_path):
    proxy = platform.start(service(), settings=managed_keys(tmp_path / "keys.json", "2s")).issuer
    assert get_view(proxy, guard).status == 200
    replace_file(tmp_path / "keys.json", "damaged")
    proxy.unready()
    for name in (SERVICE, "finance/other"):
        assert get_view(proxy, guard, name).refusal == (503, "not_ready")


def test_refusals_are_all_counted_and_only_some_logged(platform):
    proxy, stranger = platform.start(service()).issuer, platform.identity(CALLER)
    started = time.monotonic()
    for _ in range(100):
        get_view(proxy, stranger)
    lines = proxy.logs(msg="guard refused", service=SERVICE, caller=subject_of(CALLER), status=403)
    assert 20 <= len(lines) <= 21 + time.monotonic() - started
    assert metric(proxy, "refusals_total", route=VIEW_ROUTE, reason="not_a_guard") == 100


def test_a_noisy_guard_or_namespace_spends_only_its_own_share(platform, guard):
    proxy = platform.start(service(allow(SERVICE)), service(name="ops/x"), settings={"RATE_LIMIT": 1}).issuer
    proxy.wait_until(lambda: any(get_view(proxy, guard).status == 429 for _ in range(50)), "its own limit")
    assert get_view(proxy, platform.identity("finance/quiet")).status == 200
    assert platform.ask(SERVICE).status == 200
    crowd = [platform.identity(f"finance/n{n}") for n in range(300)]
    limited = next(reply for reply in (get_view(proxy, each) for each in crowd) if reply.status != 200)
    assert (limited.refusal, limited.headers["Retry-After"]) == ((429, "rate_limited"), "1")
    assert get_view(proxy, platform.identity("ops/x"), "ops/x").status == 200


@pytest.mark.slow
def test_two_thousand_guards_that_start_at_once_are_not_limited(platform, guard):
    proxy = platform.start(service(), settings={"RATE_LIMIT": None}).issuer
    with proxy.connect() as connection:
        for _ in range(2000):
            reply = connection.request("GET", f"/services/{SERVICE}/view", None,
                                       {"Authorization": f"Bearer {guard}"})
            assert reply.status == 200


@pytest.mark.slow
def test_many_slow_readers_of_large_views_share_their_memory(platform, guard, own):
    names = [f"finance/s{n}" for n in range(200)]
    revoked = [{"claims": {"jti": f"{n:0200}"}} for n in range(3000)]
    proxy = platform.start(*(service(name=name) for name in names), revoked=revoked,
                           settings={"ASAN_OPTIONS": "quarantine_size_mb=1"}).issuer
    whole = get_view(proxy, guard, names[0]).body
    assert len(whole) > 600_000
    before = memory(proxy, "VmRSS")
    headers = {"Authorization": f"Bearer {guard}"}
    readers = [own(proxy.connect()) for _ in names]
    for reader, name in zip(readers, names):
        reader.send(encode_request("GET", f"/services/{name}/view", None, headers))
    proxy.wait_until(lambda: metric(proxy, "requests_total", route=VIEW_ROUTE, code=200) == 201, "replies")
    assert memory(proxy, "VmRSS") - before < 16 * MIB  # copies would take 120
    platform.change(revoked=[])
    assert len(get_view(proxy, guard, names[0]).body) < 10_000
    assert readers[0].receive().body == whole
    assert dropped(proxy, "memory_limit") == 0
    for reader in readers:
        reader.reset()


def test_a_large_view_arrives_whole_over_tls_each_time(platform, guard, authority, key_proxy):
    certificate, key = authority.issue()
    platform.start(service(allow(CALLER)), revoked=[{"claims": {"jti": f"{n:0200}"}} for n in range(300)])
    proxy = key_proxy(**{**platform.settings, "LISTEN_ADDR": "127.0.0.1:0", "TLS_CERT_FILE": certificate,
                         "TLS_KEY_FILE": key})
    proxy.tls = authority.client_context()
    for _ in range(2):
        reply = proxy.ready().request("GET", f"/services/{SERVICE}/view", None,
                                      {"Authorization": f"Bearer {guard}"})
        assert reply.body == get_view(platform.issuer, guard).body
