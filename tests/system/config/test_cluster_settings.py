"""The settings of accessPolicies.enabled: what needs what, and each command with them."""

import json

import pytest

from harness.proxy import ISSUER

WEBHOOK = {"metadata": {"name": "token-issuer"},
           "webhooks": [{"name": "inject.token-issuer.internal", "clientConfig": {}}]}


@pytest.fixture
def issuer(platform, launch):
    def start(*arguments, **changes):
        platform.cluster.collection("mutatingwebhookconfigurations").put(WEBHOOK)
        platform.cluster.collection("configmaps").put({"metadata": {"name": "trust", "namespace": "auth"},
                                                       "data": {"trust.json": json.dumps(platform.document)}})
        base = {"LISTEN_ADDR": "127.0.0.1:0", "TOKEN_ISSUER": ISSUER, "TRUST_FILE": "configmap:trust",
                "KEY_STORE": platform.path.with_name("keys.json"), "CA_STORE": platform.ca_store,
                "SECURE_ADDR": "127.0.0.1:0", "SECURE_NAMES": "issuer.auth.svc", "ACCESS_POLICIES": "true",
                "INJECT_WEBHOOK": "token-issuer", "INJECT_IMAGE": "image:1",
                "INJECT_ISSUER_URL": "https://Issuer.auth.svc:8443", **platform.cluster.settings}
        return launch(*arguments, **{**base, **changes})
    return start


@pytest.mark.parametrize("changes, message", [
    ({"TRUST_FILE": None}, "TRUST_FILE: it is missing, and ACCESS_POLICIES needs"),
    ({"TRUST_FILE": "configmap:auth/trust"}, "TRUST_FILE: write configmap:NAME"),
    ({"ACCESS_POLICIES": "all"}, "neither true nor false"),
    ({"INJECT_WEBHOOK": None}, "INJECT_WEBHOOK: it is missing, and INJECT_IMAGE needs it"),
    ({"INJECT_IMAGE": None}, "INJECT_IMAGE: it is missing, and INJECT_WEBHOOK needs it"),
    ({"INJECT_ISSUER_URL": None}, "INJECT_ISSUER_URL: it is missing, and INJECT_WEBHOOK needs it"),
    ({"SECURE_ADDR": None, "SECURE_NAMES": None}, "SECURE_ADDR: it is missing, and INJECT_WEBHOOK needs it"),
    ({"INJECT_WEBHOOK": "a/b"}, "is not an object's name"),
    ({"INJECT_ISSUER_URL": "http://issuer.auth.svc"}, "must be the https URL of SECURE_ADDR"),
    ({"INJECT_ISSUER_URL": "https://other.svc"}, "verify other.svc; add it to SECURE_NAMES"),
    ({"APP_PROBES": '[{"tcpSocket": {"port": 1}}]'}, "PROBE_ADDR: it is missing, and APP_PROBES needs it"),
    ({"GUARD_LINK_LOCAL": "true"}, "GUARD_SERVICE: it is missing, and GUARD_LINK_LOCAL needs it"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_mistake_is_named(issuer, changes, message):
    proxy = issuer(**changes)
    proxy.exits(2)
    assert message in proxy.stderr


@pytest.mark.parametrize("in_config_map, policies", [(True, True), (True, False), (False, True)])
def test_serve_and_check_need_no_audience(issuer, platform, in_config_map, policies):
    changes = {"ACCESS_POLICIES": str(policies),
               "TRUST_FILE": "configmap:trust" if in_config_map else platform.write()}
    report = issuer(**changes).ready().probe("/readyz?verbose").body
    assert b"[+]policies ok" in report and b"[+]webhook ok" in report
    check = issuer("check", **changes)
    check.exits(0)
    assert "[+]policies" in check.stdout and "[+]webhook" in check.stdout


@pytest.mark.slow
def test_rotate(issuer):
    quick = {"KEY_ROTATION": "4s", "TOKEN_TTL": "1s"}  # which shortens its watch over the stores
    issuer(**quick).ready()
    issuer("rotate", "--revoke", **quick).exits(0)


def test_preflight_needs_no_rights_and_no_keys(issuer, platform):
    issuer("test", "--as-server", TRUST_FILE=platform.write(), KEY_STORE="secret:keys").exits(0)
    assert not platform.cluster.calls


def test_preflight_refuses_policies_without_the_cluster(issuer, platform):
    preflight = issuer("test", "--as-server", TRUST_FILE=platform.write(issuers=[platform.idp.entry()]))
    preflight.exits(2)
    assert "in-cluster" in preflight.stderr
