"""in-cluster, the URL that it stands for, and a former URL are one issuer."""

import json

import pytest

from harness.api_server import CLUSTER_ISSUER, ApiServer
from harness.gates import Gated, ask
from harness.standin import answer
from harness.support import replace_file
from harness.trust import AUDIENCE, QUICK_RETRIES, bearer, resolved
from harness.wall_clock import WallClock

OWN, RENAMED = "in-cluster", "https://renamed.cluster.test/"
NAMES = [OWN, CLUSTER_ISSUER]


@pytest.fixture
def api(authority, tmp_path, own):
    return own(ApiServer(authority, tmp_path)).up()


def listed(api, name, **more):
    keys = {"jwks_url": api.url + "/openid/v1/jwks", "ca_file": str(api.credentials / "ca.crt"),
            "bearer_token_file": str(api.credentials / "token")}
    return {"url": name, "audiences": [AUDIENCE], **({} if name == OWN else keys), **more}


def sections(name):
    return {"rules": [{"issuer": name, "claims": {"iss": name, "sub": "*"}, "scopes": ["read"]}],
            "deny": [{"issuer": name, "claims": {"sub": "a"}}, {"claims": {"iss": name, "sub": "b"}}],
            "revoked": [{"claims": {"idp": name, "sub": "c"}}, {"claims": {"iss": name, "sub": "d"}}],
            "tests": [{"claims": {"iss": each, "sub": "e"}, "expect": {"claims": {"idp": each}}}
                      for each in NAMES]}


@pytest.fixture
def start(key_proxy, tmp_path, api):
    def start_proxy(issuers, settings=None, **parts):
        gated = Gated(key_proxy, tmp_path / "trust.json", api, {**api.settings, **(settings or {})},
                      issuers=issuers, **parts)
        resolved(gated.proxy, api)
        return gated
    return start_proxy


def admitted(proxy, api, **claims):
    return [sub for sub in "abcde" if bearer(proxy, api.token(sub=sub, **claims)).status == 200]


def rename(proxy, api, name):
    api.issuer = name
    api.renew_pod_token()
    proxy.wait_until(lambda: bearer(proxy, api.token(sub="e")).status == 200 and
                     proxy.logs(level="WARN", issuer=name), "the new name")


@pytest.mark.parametrize("issuers, name", [([OWN], CLUSTER_ISSUER), ([CLUSTER_ISSUER], OWN), (NAMES, OWN),
                                           (NAMES[::-1], CLUSTER_ISSUER)])
def test_either_name_serves_everywhere(start, launch, api, issuers, name):
    gated = start([listed(api, each) for each in issuers], **sections(name))
    assert admitted(gated.proxy, api) == ["e"]
    assert admitted(gated.proxy, api, iss=OWN) == []
    said = launch("test", "--as-server", TRUST_FILE=gated.path, **api.settings).exits(0).stdout
    assert said.count("warning") == said.count("listed by its URL too") == len(issuers) - 1


def test_the_entry_with_the_url_keeps_its_prefix(start, api):
    issuers = [listed(api, OWN, subject_prefix="k:"), listed(api, CLUSTER_ISSUER, subject_prefix="eks:")]
    proxy = start(issuers, **sections(OWN)).proxy
    assert proxy.verify(bearer(proxy, api.token()).token)["sub"] == "eks:alice"


def test_a_second_entry_gives_no_rule_another_audience(start, api):
    parts = sections(OWN)
    parts["rules"].append({"issuer": CLUSTER_ISSUER, "claims": {"sub": "*"}, "scopes": ["own"]})
    proxy = start([listed(api, OWN), listed(api, CLUSTER_ISSUER, audiences=["other"])], **parts).proxy
    assert proxy.verify(bearer(proxy, api.token(aud="other")).token)["scope"] == "own"
    assert admitted(proxy, api, aud="other") == ["e"]
    assert "grant nothing" in str(proxy.logs(msg="doubtful setting"))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_rename_is_followed_and_the_former_name_lasts_a_day(start, api, tmp_path, name):
    clock = WallClock(tmp_path)
    gated = start([listed(api, OWN)], clock.settings, **sections(name))
    proxy = gated.proxy
    ours = bearer(proxy, api.token(sub="f")).token
    former = api.token(sub="e", lifetime=10 ** 6)
    rename(proxy, api, RENAMED)
    assert admitted(proxy, api) == admitted(proxy, api, iss=CLUSTER_ISSUER) == ["e"]
    assert admitted(proxy, api, iss="https://never.test") == []
    assert ask(proxy, ours).status == ask(proxy, former).status == 200
    gated.change(revoked=[{"claims": {"idp": RENAMED, "sub": "f"}}])
    assert ask(proxy, ours).status == 401
    clock.set(26 * 3600)
    proxy.wait_until(lambda: bearer(proxy, former).status == ask(proxy, former).status == 401,
                     "the name to end")
    assert admitted(proxy, api, lifetime=10 ** 6) == ["c", "d", "e"]


@pytest.mark.slow
def test_a_rename_and_its_undoing_keep_what_a_rejected_file_took_away(start, api):
    gated = start([listed(api, OWN)], rules=sections(OWN)["rules"])
    replace_file(gated.path, json.dumps({**gated.document, **sections(CLUSTER_ISSUER), "typo": 1}))
    gated.proxy.wait_log("file not reloaded")
    for name in (RENAMED, CLUSTER_ISSUER):
        rename(gated.proxy, api, name)
        assert admitted(gated.proxy, api, iss=RENAMED) == ["e"]
        assert admitted(gated.proxy, api, iss=CLUSTER_ISSUER) == ["e"]


@pytest.mark.slow
@pytest.mark.parametrize("resolve", ["required", "background"])
def test_a_rename_while_the_api_server_is_down_keeps_the_keys(start, api, resolve):
    proxy = start([listed(api, OWN, resolve=resolve)], **sections(OWN)).proxy
    api.behaviour = answer(503)
    rename(proxy, api, RENAMED)
    assert admitted(proxy, api) == admitted(proxy, api, iss=CLUSTER_ISSUER) == ["e"]
    assert proxy.probe().status == 200
    assert CLUSTER_ISSUER not in proxy.get("/metrics").text


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("source", ["own", "key set", "discovery"])
def test_an_api_server_that_is_starting_is_waited_out(key_proxy, api, tmp_path, source, status):
    issuer = listed(api, OWN if source == "own" else CLUSTER_ISSUER, resolve="required", attempts=0)
    if source == "discovery":
        issuer["discovery_url"] = issuer.pop("jwks_url") + "/discovery"
    api.behaviour = answer(status)
    path = replace_file(tmp_path / "trust.json", json.dumps({"issuers": [issuer]}))
    proxy = key_proxy(TRUST_FILE=path, **api.settings, **QUICK_RETRIES)
    proxy.wait_until(lambda: len(api.calls) > 2, "more attempts")
    api.behaviour = answer(200, {"issuer": CLUSTER_ISSUER, "jwks_uri": api.url + "/keys", "keys": api.keys})
    proxy.ready()


@pytest.mark.parametrize("is_own", [True, False])
def test_a_cluster_that_serves_no_keys_is_explained(key_proxy, api, tmp_path, is_own):
    api.issuer = "kubernetes/serviceaccount"
    api.renew_pod_token()
    api.behaviour = answer(404)
    issuers = [listed(api, OWN if is_own else api.issuer, resolve="required")]
    path = replace_file(tmp_path / "trust.json", json.dumps({"issuers": issuers}))
    assert "--service-account-issuer" in key_proxy(TRUST_FILE=path, **api.settings).exits(1).stderr
