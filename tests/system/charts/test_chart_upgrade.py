"""Values that a release has stored render what they did then, apart from the corrections listed here."""

import pytest
import yaml

from harness.charts import CHART, RELEASED, render, with_released_defaults


def correct(manifests):
    """Each change to what version 0.1.0 rendered."""
    if "Service" not in manifests:
        assert manifests["Deployment"]["spec"]["template"]["metadata"].pop("annotations") is None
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


@pytest.mark.parametrize("reuse_values", [False, True])
@pytest.mark.parametrize("case", ["key", "nvcf", "transit", "sidecar"])
def test_stored_values_render_what_they_did(case, reuse_values, tmp_path):
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
    stored, *released = yaml.safe_load_all((RELEASED / f"{case}.yaml").read_text().replace("0.1.0", version))
    expected = {each["kind"]: each for each in released}
    correct(expected)

    chart = CHART.parent / stored["chart"]
    if reuse_values:
        chart = with_released_defaults(chart, tmp_path)
    (tmp_path / "stored.yaml").write_text(yaml.safe_dump(stored["values"]))
    assert render(chart=chart, options=[f"--values={tmp_path}/stored.yaml"]) == expected
