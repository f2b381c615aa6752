"""The charts with both Helms, and as Flux, Argo CD, OpenShift, CRI-O and older clusters take them."""

import re
import shutil
import subprocess

import pytest
import yaml

from harness.charts import (CHART, EXAMPLE, HELMS, LEAST, LIBRARY, TRANSIT, extra_env, helm_template, notes,
                            pod_of, proxy_of, render, render_all, settings_of, sidecar)
from harness.support import ROOT, require_program

DIGEST = "sha256:" + "0f" * 32
OPENSHIFT = ["--api-versions=security.openshift.io/v1"]
AGENT = [*TRANSIT, "vault.agent.role=r"]
VALUES = sorted(str(file.relative_to(CHART.parent)) for pattern in ("*/*values.yaml", "*/ci/*")
                for file in CHART.parent.glob(pattern))


def everything(*assignments, **arguments):
    result = helm_template(assignments, **arguments)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.safe_load_all(result.stdout)))


def found(key, tree):
    """Every value of that key, at any depth."""
    if isinstance(tree, dict):
        return ([tree[key]] if key in tree else []) + found(key, list(tree.values()))
    return [value for each in tree for value in found(key, each)] if isinstance(tree, list) else []


def printed_pods():
    manual = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    return [each for text in [*manual, (ROOT / "examples/reports.yaml").read_text()]
            for each in yaml.safe_load_all(text)]


@pytest.mark.parametrize("values", VALUES)
def test_both_helms_lint_and_render_a_copy_that_has_lost_its_links(values, tmp_path):
    name = values.partition("/")[0]
    chart = shutil.copytree(CHART.parent / name, tmp_path / name, symlinks=True)
    for link in [each for each in chart.rglob("*") if each.is_symlink()]:
        link.unlink()
    options = [f"--values={tmp_path / values}"]
    for helm in HELMS:
        subprocess.run([require_program(helm), "lint", "--strict", chart, *options], check=True)
    if name == LIBRARY.name:
        parent = shutil.copytree(EXAMPLE, tmp_path / "parent", ignore=shutil.ignore_patterns("charts"))
        shutil.copytree(chart, parent / "charts" / name)
        chart, options = parent, []
    older, newer = (everything(chart=chart, options=options, helm=helm) for helm in HELMS)
    assert older == newer and "Deployment" in found("kind", newer)


@pytest.mark.parametrize("helm", HELMS)
@pytest.mark.parametrize("context", [{}, {"runAsUser": None, "runAsGroup": None}], ids=["default", "null"])
def test_no_pod_under_a_parent_names_a_user(helm, context, tmp_path):
    parent = shutil.copytree(EXAMPLE, tmp_path / "parent")
    shutil.copytree(CHART, parent / "charts" / CHART.name)
    values = yaml.safe_load((parent / "values.yaml").read_text())
    values["tokenIssuer"]["securityContext"] = context
    (parent / "values.yaml").write_text(yaml.safe_dump({**values, CHART.name: {"securityContext": context}}))
    manifests = everything(chart=parent, helm=helm)
    assert {"Deployment", "Job", "Pod"} <= set(found("kind", manifests))
    assert not any(found("runAsUser", manifests) + found("runAsGroup", manifests))


def test_no_printed_pod_names_a_user():
    assert found("securityContext", printed_pods()) and not found("runAsUser", printed_pods())


@pytest.mark.parametrize("assignments, options, users", [
    (["tests.image=mirror.test/curlimages/curl:8"], [], [1000]),
    (["tests.image=mirror.test/curlimages/curl:8"], OPENSHIFT, []),
    (["tests.runAsUser=7", "securityContext.runAsUser=8"], [], [7]),
    (["podSecurityContext.runAsUser=9"], [], [9]),
])
def test_the_user_of_a_test_image_that_has_no_uid(assignments, options, users):
    assert found("runAsUser", render(*assignments, options=options)["Pod"]) == users


@pytest.mark.parametrize("assignments, options, expected", [
    ([], [], {"user": "1000"}), (["podSecurityContext.runAsUser=1000650000"], [], {"user": "1000650000"}),
    (["securityContext.runAsUser=7"], [], {"same-user": "true"}), ([], OPENSHIFT, {"same-user": "true"}),
])
def test_the_vault_agent_runs_as_the_proxy_does(assignments, options, expected):
    annotations = pod_of(render(*AGENT, *assignments, options=options))["metadata"]["annotations"]
    assert {key.partition("run-as-")[2]: value for key, value in annotations.items()
            if "run-as-" in key} == expected


def test_a_sidecars_vault_agent_names_no_user_on_openshift():
    values = [f"tokenIssuer.{each}" for each in AGENT if "callers" not in each]
    manifests = render(*values, "tokenIssuer.signer.key.secretName=", chart=EXAMPLE, options=OPENSHIFT)
    assert "run-as" not in str(pod_of(manifests)["metadata"]["annotations"])


@pytest.mark.parametrize("annotation, option", [
    ("argocd.argoproj.io/sync-options", "Prune=false"), ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
])
def test_no_deploy_tool_deletes_the_keys(annotation, option):
    assert option in render()["Secret"]["metadata"]["annotations"][annotation].split(",")


def test_every_image_names_its_registry():
    images = found("image", [everything(), everything(chart=EXAMPLE), printed_pods()])
    assert {image.partition("/")[0] for image in images} == {"localhost", "docker.io", "registry.example"}


@pytest.mark.parametrize("value", ["image.repository", "tests.image"])
def test_a_short_image_name_gets_a_warning(value):
    assert f"{value} names no registry" in notes([f"{value}=team/image"])
    assert "WARNING" not in notes([f"{value}=registry:5000/image"])


def test_a_token_file_in_extra_env_gets_a_warning_of_its_mode():
    assert "0600" in notes([extra_env("TOKEN_FILE")])


@pytest.mark.parametrize("assignments, end", [
    (f"image.tag={DIGEST}", f"@{DIGEST}"), (f"image.tag=@{DIGEST}", f"@{DIGEST}"),
    (f"image.digest={DIGEST}", f"@{DIGEST}"), (f"image.tag=v1@{DIGEST}", f":v1@{DIGEST}"),
    (f"image.tag=v1 image.digest={DIGEST}", f":v1@{DIGEST}"),
])
def test_a_digest(assignments, end):
    for manifests in render(*assignments.split()), sidecar(*assignments.split()):
        assert proxy_of(manifests)["image"] == f"localhost/token-issuer-proxy{end}"


@pytest.mark.parametrize("helm", HELMS)
@pytest.mark.parametrize("assignment, fix", [
    ("image.tag=20260102", "--set-string"), ("image.tag=0", "--set-string"), ("image.tag=1.0+a", "image.tag"),
    ("image.repository=a.test/b:v1", "image.repository"), ("image.repository=a.test/B", "lower case"),
    ("image.repository=https://a.test/b", "REGISTRY/PATH"), ("image.digest=0f0f", "sha256:"),
    (f"image.tag={DIGEST},image.digest={DIGEST}", "image.digest"), (f"podLabels.a={'b' * 64}", "63"),
])
def test_what_no_cluster_would_take_names_the_fix(assignment, fix, helm):
    result = helm_template([assignment], helm=helm)
    assert result.returncode and fix in result.stderr


@pytest.mark.parametrize("release, assignment", [
    ("7team", ""), ("123", ""), ("1e3", "nameOverride=true."), ("1.10", ""), ("7" * 53, ""),
    ("a", "fullnameOverride=7team"), ("a", "fullnameOverride=-"), ("a", f"nameOverride={'b' * 62}.c"),
    ("a", "nameOverride=Our Issuer"),
])
def test_names_and_labels_are_valid(release, assignment, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / CHART.name)
    description = yaml.safe_load((chart / "Chart.yaml").read_text())
    description["version"] += "+" + "0f" * 30  # as Flux adds the commit
    description["appVersion"] += "+build"
    (chart / "Chart.yaml").write_text(yaml.safe_dump(description))
    manifests = everything("image.tag=v1,service.type=NodePort,serviceMonitor.enabled=true",
                           *filter(None, [assignment]), chart=chart, release=release,
                           options=["--namespace=007"])
    for each in manifests:
        pattern = "[a-z][-a-z0-9]{0,62}" if each["kind"] in ("Service", "Job") else "[a-z0-9][-a-z0-9]*"
        assert re.fullmatch(pattern + "(?<!-)", each["metadata"]["name"])
        assert each["metadata"]["namespace"] == "007"
    for labels in found("labels", manifests) + found("matchLabels", manifests):
        for value in labels.values():
            assert re.fullmatch(r"(?![-_.])[-\w.]{1,63}(?<![-_.])", value)


@pytest.mark.parametrize("helm", HELMS)
@pytest.mark.parametrize("version, works", [
    ("1.28.9", False), ("v1.27.4-eks-2d98532", False), ("v1.29.0-gke.1", True), ("v1.30.2+k3s1", True),
])
def test_the_sidecar_needs_native_sidecars(version, works, helm):
    options = [f"--kube-version={version}"]
    result = helm_template([], EXAMPLE, options=options, helm=helm)
    assert (result.returncode == 0, "needs Kubernetes 1.29" in result.stderr) == (works, not works)
    render("tokenIssuer.enabled=false", chart=EXAMPLE, options=options, helm=helm)


def test_both_services_take_the_ip_family_policy():
    values = [*LEAST, "service.type=NodePort", "serviceMonitor.enabled=true"]
    assert found("ipFamilyPolicy", render_all(*values)) == []
    assert found("ipFamilyPolicy", render_all(*values, "service.ipFamilyPolicy=PreferDualStack")) == \
        ["PreferDualStack"] * 2


def test_the_test_pod_takes_annotations_and_stays_a_test():
    pod = render(r"tests.podAnnotations.linkerd\.io/inject=disabled,tests.podAnnotations.helm\.sh/hook=a")
    assert pod["Pod"]["metadata"]["annotations"].items() >= {
        "linkerd.io/inject": "disabled", "helm.sh/hook": "test"}.items()


def test_the_client_secret_can_go_in_the_form():
    keyless = ["signer.key.secretName=", "issuer.url=https://a.test", "issuer.clientId=a"]
    secret, post = "issuer.clientSecretName=s", "issuer.clientAuth=post"
    assert "OAUTH_CLIENT_AUTH" not in settings_of(sidecar(*keyless, secret))
    assert settings_of(sidecar(*keyless, secret, post))["OAUTH_CLIENT_AUTH"] == "post"
    with pytest.raises(AssertionError, match="set issuer.clientSecretName"):
        sidecar(*keyless, post)


def test_the_examples_gateway_is_the_manuals():
    def directives(text):
        return re.sub(r"#.*|(listen|resolver|set) .*", "", text).split()
    (config,) = found("gateway.conf", printed_pods())
    manual = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/gates.md").read_text(), re.S)[1]
    assert directives(config.partition("common.conf;")[2]) == [*directives(manual), "}"]
