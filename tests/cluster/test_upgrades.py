"""An upgrade that must fail, and one from the previous release that must fail no request."""

import re
import time

import pytest

from harness.manual import printed
from harness.proxy import JWKS_ROUTE, verify
from kube import IMAGE, PROXIES, RELEASE, TOOLS, eventually, keys_of, names
from steady import Traffic, replacing_the_pods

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
