"""Renders the charts with Helm."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from harness.support import ROOT, require_program

CHART = ROOT / "charts/token-issuer-proxy"
LIBRARY = ROOT / "charts/token-issuer-sidecar"
EXAMPLE = ROOT / "charts/sidecar-example"
RELEASED = ROOT / "tests/system/charts/released"
HELMS = ["helm-3", "helm-4"]

METADATA = "metadata.url=http://api-keys/v1/services"
KEY = "signer.key.secretName=keys"
ANONYMOUS = "callers.allowAnonymous=true"
LEAST = [METADATA, KEY, ANONYMOUS]
PLUGIN = [METADATA, ANONYMOUS, "signer.plugin.signPath=jwt/sign"]
VAULT = "vault.address=http://vault:8200"
TRANSIT = [METADATA, ANONYMOUS, "signer.transit.key=k", VAULT]
CLUSTER = "callers.kubernetes.enabled=true"
RULE = "callers.rules[0].name=all,callers.rules[0].claims.sub=*,callers.rules[0].scopes={read}"
OTHER_ISSUER = "callers.issuers[0].url=https://login.test,callers.issuers[0].audiences={a}"


def helm_template(assignments, chart=CHART, release="test", options=(), helm="helm"):
    command = [require_program(helm), "template", release, chart, "--namespace=api-keys", *options]
    return subprocess.run(command + [f"--set={each}" for each in assignments], capture_output=True, text=True)


def is_preflight(manifest):
    return "pre-upgrade" in manifest.get("metadata", {}).get("annotations", {}).get("helm.sh/hook", "")


def render_all(*assignments, preflight=False, **arguments):
    """The manifests of the preflight hook, or all the others."""
    result = helm_template(assignments, **arguments)
    assert result.returncode == 0, result.stderr
    return [each for each in yaml.safe_load_all(result.stdout) if each and is_preflight(each) == preflight]


def render(*assignments, **arguments):
    """The manifests by kind."""
    return {each["kind"]: each for each in render_all(*assignments, **arguments)}


def notes(assignments, chart=CHART):
    """Rendered as a manifest, since Helm 3 shows notes only with a cluster."""
    with tempfile.TemporaryDirectory() as directory:
        copy = shutil.copytree(chart, Path(directory) / chart.name)
        (copy / "templates/notes.yaml").write_text(
            'kind: Notes\ntext: {{ include (print .Template.BasePath "/NOTES.txt") . | quote }}')
        return render(*assignments, chart=copy)["Notes"]["text"]


def with_released_defaults(chart, directory):
    """A copy of the chart as `helm upgrade --reuse-values` sees it: no newer value has a default."""
    copy = shutil.copytree(chart, directory / chart.name)
    for file in copy.rglob("values.yaml"):
        shutil.copy(RELEASED / f"{file.parent.name}.defaults.yaml", file)
    return copy


def pod_of(manifests):
    return manifests["Deployment"]["spec"]["template"]


def proxy_of(manifests):
    spec = pod_of(manifests)["spec"]
    return (spec.get("initContainers") or spec["containers"])[0]


def settings_of(manifests):
    return {entry["name"]: entry.get("value") for entry in proxy_of(manifests)["env"]}


def selects(manifests, pod):
    return manifests["Service"]["spec"]["selector"].items() <= pod["metadata"]["labels"].items()


def sidecar(*assignments):
    return render(*(f"tokenIssuer.{each}" for each in assignments), chart=EXAMPLE)


def extra_env(name, value="x"):
    return f"extraEnv[0].name={name},extraEnv[0].value={value}"
