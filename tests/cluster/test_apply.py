"""Ways to deploy other than a plain `helm install`."""

import json

import pytest

from harness.charts import EXAMPLE, with_released_defaults
from harness.nvcf import NVCF_ID
from kube import CHART, IMAGE, RELEASE, TOOLS, run

PEERS = [{"podSelector": {}}]
# Whatever the API server completes with defaults, or lets nobody change.
ELABORATE = {
    "callers": {"kubernetes": {"enabled": True}, "rules": [{"claims": {"sub": "a"}, "scopes": ["read"]}]},
    "tls": {"secretName": "server", "clientCASecretName": "client"},
    "tests": {"image": TOOLS, "serviceAccountName": "default", "clientSecretName": "client"},
    "networkPolicy": {"enabled": True, "from": PEERS, "monitoringFrom": PEERS},
    "podDisruptionBudget": {"enabled": True}, "service": {"type": "NodePort", "annotations": {"a": "b"}},
    "tolerations": [{"key": "pool", "operator": "Exists"}], "imagePullSecrets": [{"name": "registry"}],
    "commonLabels": {"team": "a"},
}
CLIENT, SERVER = "--server-side=false", "--server-side=true"


@pytest.mark.parametrize("sides", [(CLIENT, SERVER), (SERVER, CLIENT)], ids=["client", "server"])
@pytest.mark.parametrize("case", ["least", "elaborate", "sidecar"])
def test_rendered_manifests_can_be_applied_again(namespace, values, case, sides):
    chart, values = {
        "least": (CHART, values), "elaborate": (CHART, {**values, **ELABORATE}),
        "sidecar": (EXAMPLE, {"image": TOOLS, "tokenIssuer": {"image": IMAGE}}),
    }[case]
    manifests = namespace.helm("template", RELEASE, chart, "--values=-", stdin=json.dumps(values))

    def apply(side):
        namespace.kubectl("apply", side, "--filename=-", stdin=manifests)
        again = namespace.kubectl("apply", side, "--filename=-", stdin=manifests)
        # kubectl patches a disruption budget's selector every time, to no effect.
        assert [line for line in again.splitlines() if "configured" in line and "budget" not in line] == []
        live = json.loads(namespace.kubectl("get", "--output=json", "--filename=-", stdin=manifests))
        return [each.get("spec") for each in live.get("items", [live])]
    first, second = map(apply, sides)
    assert first == second


def test_upgrade_reuses_values_that_lack_the_newer_ones(namespace, values, tmp_path):
    namespace.start_metadata()
    namespace.release("install", {**values, "replicaCount": 1}, "--wait",
                      chart=with_released_defaults(CHART, tmp_path))
    namespace.release("upgrade", {"commonLabels": {"team": "a"}}, "--wait", "--reuse-values")
    assert "service" not in json.loads(namespace.helm("get", "values", RELEASE, "--all", "--output=json"))
    assert namespace.pods("team=a")
    assert "got a token" in namespace.helm("test", RELEASE, "--logs")


def test_another_namespace_with_its_own_account_and_priority(namespace, new_namespace, values):
    namespace.start_metadata()
    namespace.apply("ServiceAccount", "ours")
    run("kubectl", "create", "priorityclass", namespace.name, "--value=7")
    try:
        new_namespace().release("install", {
            **values, "namespaceOverride": namespace.name, "priorityClassName": namespace.name,
            "serviceAccount": {"create": False, "name": "ours"}, "replicaCount": 1,
        }, "--wait")
    finally:
        run("kubectl", "delete", "priorityclass", namespace.name)
    (pod,) = namespace.pods()
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["priority"]) == ("ours", 7)
    namespace.start_caller()
    assert namespace.verified_token()["aud"] == [NVCF_ID]
