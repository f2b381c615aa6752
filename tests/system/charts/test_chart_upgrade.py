"""Values that a release has stored render what they did then, apart from the corrections listed here."""

import json

import pytest
import yaml

from harness.charts import CHART, HELMS, RELEASED, render, with_released_defaults


def correct(manifests):
    """Each change to what version 0.1.0 rendered."""
    if "Service" not in manifests:
        assert manifests["Deployment"]["spec"]["template"]["metadata"].pop("annotations") is None
        (application,) = manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
        application["command"][2] = application["command"][2].replace(" TERM", " TERM QUIT")
        del application["securityContext"]["runAsUser"]
        return
    service, test = manifests["Service"]["spec"], manifests["Pod"]["spec"]
    (proxy,) = manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
    service["type"] = "ClusterIP"
    if any(entry["name"] == "TLS_CERT_FILE" for entry in proxy["env"]):
        service["ports"][0].update(name="https", appProtocol="https")

    # So that a change to the trust file restarts nothing.
    pod = manifests["Deployment"]["spec"]["template"]["metadata"]
    if "ConfigMap" in manifests:
        assert list(pod.pop("annotations")) == ["checksum/trust"]

    # So that the proxy can learn what in-cluster stands for.
    if "ConfigMap" in manifests:
        proxy["env"].insert(1, {"name": "KUBERNETES_CREDENTIALS_DIR",
                                "value": "/run/token-issuer-api-server"})
        volumes = manifests["Deployment"]["spec"]["template"]["spec"]["volumes"]
        (volume,) = (each for each in volumes if each["name"] == "token-issuer-api-server")
        volume["projected"]["sources"].append({"downwardAPI": {"items": [
            {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}})

    # So that a second `kubectl apply` has nothing to change.
    rules = manifests["NetworkPolicy"]["spec"]["ingress"] if "NetworkPolicy" in manifests else []
    for owner in service, proxy, *rules:
        for port in owner["ports"]:
            port["protocol"] = "TCP"
    sources = test["volumes"][0]["projected"]["sources"]
    if not sources:
        test["volumes"][0]["projected"] = {"defaultMode": 420}
    elif "serviceAccountToken" in sources[0]:
        sources[0]["serviceAccountToken"]["expirationSeconds"] = 3600


def call_the_cluster_in_cluster(data):
    trust = json.loads(data["trust.json"])
    trust["issuers"][0]["url"] = trust["rules"][0]["issuer"] = "in-cluster"
    for key in "jwks_url", "ca_file", "bearer_token_file":
        del trust["issuers"][0][key]
    data["trust.json"] = json.dumps(trust, indent=2) + "\n"


def take_new_defaults(manifests):
    """What --reuse-values leaves as it was: the UID, the images of other projects, and the cluster's URL."""
    pod = manifests["Deployment"]["spec"]["template"]
    if "ConfigMap" in manifests:
        call_the_cluster_in_cluster(manifests["ConfigMap"]["data"])
    tests = manifests["Pod"]["spec"]["containers"] if "Pod" in manifests else []
    for container in *pod["spec"].get("initContainers", []), *pod["spec"]["containers"], *tests:
        for field in "runAsUser", "runAsGroup":
            container["securityContext"].pop(field, None)
        if container["image"].startswith("curlimages/"):
            container["image"] = "docker.io/nginxinc/nginx-unprivileged:1.28"
    annotations = pod["metadata"].get("annotations", {})
    if annotations.pop("vault.hashicorp.com/agent-run-as-same-user", None):
        annotations["vault.hashicorp.com/agent-run-as-user"] = "1000"
        tests[0]["securityContext"]["runAsUser"] = pod["spec"]["securityContext"]["runAsUser"]


@pytest.mark.parametrize("helm", HELMS)
@pytest.mark.parametrize("reuse_values", [False, True])
@pytest.mark.parametrize("case", ["key", "nvcf", "transit", "sidecar"])
def test_stored_values_render_what_they_did(case, reuse_values, helm, tmp_path):
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
    stored, *released = yaml.safe_load_all((RELEASED / f"{case}.yaml").read_text().replace("0.1.0", version))
    expected = {each["kind"]: each for each in released}
    correct(expected)

    chart = CHART.parent / stored["chart"]
    if reuse_values:
        chart = with_released_defaults(chart, tmp_path)
    else:
        take_new_defaults(expected)
    (tmp_path / "stored.yaml").write_text(yaml.safe_dump(stored["values"]))
    assert render(chart=chart, options=[f"--values={tmp_path}/stored.yaml"], helm=helm) == expected
