"""An upgrade that must fail, and one from the previous release that must fail no request."""

import re
import time

import pytest

from harness.manual import printed
from harness.proxy import JWKS_ROUTE, KEYS_ROUTE, verify
from kube import IDENTITY, IMAGE, PROXIES, RELEASE, TOOLS, eventually, keys_of, names
from steady import Traffic, replacing_the_pods

USUAL = "https://kubernetes.default.svc.cluster.local"
GATE = {"name": "reports", "scopes": ["read"]}
ASK_GATE = r"""
while sleep 0.2; do curl -s --max-time 10 -o /dev/null -w '%{http_code}\n' --oauth2-bearer "$1" "$0"; done
"""


@pytest.mark.long
def test_a_mistyped_policy_test_fails_the_upgrade_and_changes_nothing(namespace):
    caller = {"sub": f"system:serviceaccount:{namespace.name}:default"}

    def release(verb, expected, *options, **more):
        return namespace.release(verb, {"image": IMAGE, "callers": {
            "rules": [{"claims": {"sub": [caller["sub"], "other"]}, "scopes": ["read"]}], "gates": [GATE],
            "tests": [{"claims": caller, "expect": {"scopes": ["read"]}},
                      {"claims": {"sub": "other"}, "expect": {"scopes": [expected]}}], **more,
        }}, *options)

    def state():
        return names(namespace.pods()), namespace.kubectl("get", "configmap,deployment", RELEASE,
                                                          "--output=jsonpath={..data}{..generation}")

    with pytest.raises(AssertionError, match="expected: scopes raed"):
        release("install", "raed")
    assert namespace.kubectl("get", "deployments", "--output=name") == ""
    release("upgrade", "read", "--install", "--wait")
    token = Traffic(namespace, 60).token()
    namespace.kubectl("delete", "pod/load")

    def gate():
        namespace.kubectl("annotate", "pods", "--selector", PROXIES, "--overwrite", f"synced={time.time()}")
        return {namespace.curl("-o", "/dev/null", "-w", "%{http_code}", "--oauth2-bearer", token,
                               f"http://{pod['status']['podIP']}:8080/auth/reports")
                for pod in namespace.pods()}

    before, revoked = state(), [{"claims": caller}]
    with pytest.raises(AssertionError, match="(?s)scopes raed.*nothing was revoked.*--no-hooks") as failure:
        release("upgrade", "raed", "--wait", "--set=logLevel=debug", revoked=revoked)
    print(failure.value)
    assert state() == before and gate() == {"200"}

    release("upgrade", "raed", "--no-hooks", revoked=revoked)
    eventually(lambda: gate() == {"401"}, "the revocation")
    # The first test then fails, but only through the revocation.
    release("upgrade", "read", "--wait", revoked=revoked)
    assert names(namespace.pods()) == before[0] and namespace.restarts() == [0, 0]


@pytest.mark.long
def test_an_upgrade_from_the_previous_release_fails_no_request(namespace, previous):
    rule = {"issuer": "in-cluster", "claims": {"sub": f"*:{namespace.name}:default"}, "scopes": ["read"]}
    namespace.release("install", {
        "image": {**IMAGE, "tag": "previous"}, "tests": {"image": TOOLS},
        "callers": {"rules": [rule], "gates": [GATE]},
    }, "--wait", chart=previous / "charts/token-issuer-proxy")
    traffic = Traffic(namespace, 60)
    earlier = traffic.token()
    namespace.start("gateway", ["sh", "-c", ASK_GATE, f"{namespace.url}/auth/reports", earlier])

    (command,) = printed("kubernetes.md", "Upgrades")
    command = re.sub(r"tag=\S+", f"tag={IMAGE['tag']}", command).strip()
    with pytest.raises(AssertionError, match="set callers.kubernetes.enabled=true"):
        namespace.follow(command)
    with replacing_the_pods(namespace):
        namespace.follow(f"{command} --set callers.kubernetes.enabled=true")
    traffic.until(lambda each: True, "a token from the new pods")

    statuses = namespace.kubectl("logs", "gateway").split()
    print(f"{len(traffic.rounds())} tokens and {len(statuses)} requests at the gate, none failed")
    assert set(statuses) == {"200"}
    assert all(pod["spec"]["containers"][0]["image"].endswith(IMAGE["tag"]) for pod in namespace.pods())
    assert verify(earlier, keys_of(namespace.curl(namespace.url + JWKS_ROUTE)), namespace.url)
    assert "got a token" in namespace.helm("test", RELEASE, "--logs")
    assert namespace.restarts() == [0, 0]


def status_for_the_caller(namespace):
    return namespace.kubectl("exec", "caller", "--", "sh", "-c", 'curl -s -o /dev/null -w "%{http_code}" '
                             '--retry 3 --retry-connrefused -X POST '
                             f'--oauth2-bearer "$(cat /identity/token)" {namespace.url}{KEYS_ROUTE}')


@pytest.fixture
def with_a_signer(signing_key):
    return {"signer": {"key": {"secretName": "signing-keys"}}, "token": {"audiences": ["reports"]},
            "replicaCount": 1, "shutdownDelaySeconds": 0}


@pytest.mark.long
@pytest.mark.parametrize("section, entry, status", [
    ("deny", {"issuer": USUAL, "claims": {"sub": "other"}}, "200"),
    ("deny", {"claims": {"iss": USUAL}}, "403"), ("revoked", {"claims": {"idp": USUAL}}, "403"),
], ids=["rule", "deny", "revoked"])
def test_released_entries_that_name_the_clusters_url_keep_their_meaning(namespace, previous, with_a_signer,
                                                                        section, entry, status):
    rule = {"issuer": USUAL, "claims": {"sub": "*"}, "scopes": ["read"]}
    callers = {"kubernetes": {"enabled": True}, "rules": [rule], section: [entry]}
    namespace.release("install", {**with_a_signer, "callers": callers, "image": {**IMAGE, "tag": "previous"}},
                      "--wait", chart=previous / "charts/token-issuer-proxy")
    namespace.start_caller(IDENTITY)
    assert status_for_the_caller(namespace) == status
    namespace.release("upgrade", {"image": IMAGE}, "--reuse-values", "--wait")
    eventually(lambda: len(namespace.pods()) == 1, "the old pod to end")
    assert '"in-cluster"' in namespace.kubectl("get", "configmap", RELEASE, "--output=jsonpath={.data.*}")
    assert status_for_the_caller(namespace) == status


def test_an_upgrade_wakes_no_rule_for_a_url_that_is_not_the_clusters(namespace, with_a_signer):
    def release(verb, issuer):
        namespace.release(verb, {**with_a_signer, "image": IMAGE, "replicaCount": 0, "callers": {
            "kubernetes": {"enabled": True, "issuer": issuer},
            "rules": [{"serviceAccount": "shop/*", "scopes": ["read"]}]}})

    release("install", "https://elsewhere.test")
    with pytest.raises(AssertionError, match="(?s)deny.0..*match nobody") as failure:
        release("upgrade", "")
    print(failure.value)
    release("upgrade", "in-cluster")


@pytest.mark.parametrize("before, after, step", [
    ({"callers": {"rules": [{"serviceAccount": "a/b", "scopes": ["read"]}]}, "token": {"scopes": ["read"]},
      "tls": {"secretName": "server", "clientCASecretName": "client"}},
     {"callers": {}}, "callers.allowAnonymous=true"),
    ({"callers": {"allowAnonymous": True}, "token": {"scopes": ["read"]}}, {"token": {}}, "token.scopes"),
], ids=["last rule", "last scope"])
def test_an_upgrade_that_only_takes_something_out_grants_nothing(namespace, before, after, step):
    values = {"image": IMAGE, "replicaCount": 0, **before}
    namespace.release("install", values, "--no-hooks")
    with pytest.raises(AssertionError, match=step):
        namespace.release("upgrade", {**values, **after})
