"""Ways to deploy other than a plain `helm install`."""

import json

import pytest

from harness.charts import EXAMPLE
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
@pytest.mark.parametrize("case", ["defaults", "elaborate", "sidecar"])
def test_rendered_manifests_can_be_applied_again(namespace, values, case, sides):
    chart, values = {
        "defaults": (CHART, {"image": IMAGE, "tests": {"image": TOOLS}}),
        "elaborate": (CHART, {**values, **ELABORATE}),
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


@pytest.mark.parametrize("side", [CLIENT, SERVER])
def test_changed_values_can_be_applied(namespace, side):
    for changes in {}, {"callers": ELABORATE["callers"]}, {"tolerations": ELABORATE["tolerations"]}:
        values = {"image": IMAGE, "tests": {"enabled": False}, "replicaCount": 0, **changes}
        manifests = namespace.helm("template", RELEASE, CHART, "--values=-", stdin=json.dumps(values))
        namespace.kubectl("apply", side, "--filename=-", stdin=manifests)


def test_another_namespace_with_its_own_account_and_priority(namespace, new_namespace, values, tmp_path):
    namespace.start_metadata()
    namespace.apply("ServiceAccount", "ours")
    run("kubectl", "create", "priorityclass", namespace.name, "--value=7")
    try:
        notes = new_namespace().release("install", {
            **values, "signer": {}, "namespaceOverride": namespace.name,
            "priorityClassName": namespace.name,
            "serviceAccount": {"create": False, "name": "ours"}, "replicaCount": 1,
        }, "--wait")
    finally:
        run("kubectl", "delete", "priorityclass", namespace.name)
    (pod,) = namespace.pods()
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["priority"]) == ("ours", 7)
    assert namespace.follow_notes(notes, tmp_path)["issuer_service_id"] == NVCF_ID
