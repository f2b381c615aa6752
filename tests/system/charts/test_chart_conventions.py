"""What users of Helm expect of any chart: parents, aliases, the usual values, and no value ignored."""

import shutil

import pytest
import yaml

from harness.charts import (ANONYMOUS, CHART, CLUSTER, EXAMPLE, KEY, LEAST, METADATA, RULE, TRANSIT,
                            extra_env, helm_template, notes, pod_of, render, render_all, selects,
                            settings_of, sidecar)

EVERY_KIND = [
    METADATA, KEY, CLUSTER, RULE, "podDisruptionBudget.enabled=true", "serviceMonitor.enabled=true",
    "prometheusRule.enabled=true", "httpRoute.enabled=true", "httpRoute.gateway.name=edge",
    "httpRoute.gateway.namespace=gateways", "networkPolicy.enabled=true",
    "networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8",
    "networkPolicy.monitoringFrom[0].ipBlock.cidr=10.0.0.0/8",
]


@pytest.fixture
def under_parent(tmp_path):
    def rendered(alias, *assignments):
        shutil.copytree(CHART, tmp_path / "charts" / CHART.name, dirs_exist_ok=True)
        dependency = {"name": CHART.name, "version": "*", "alias": alias, "condition": f"{alias}.enabled"}
        description = {"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]}
        (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(description))
        return render("global.region=north", *(f"{alias}.{each}" for each in [*LEAST, *assignments]),
                      chart=tmp_path)
    return rendered


def test_a_parent_switches_the_chart(under_parent):
    assert "Deployment" in under_parent("issuer", "enabled=true")
    assert under_parent("issuer", "enabled=false") == {}


@pytest.mark.parametrize("condition", [True, False])
def test_a_parent_switches_the_sidecar(tmp_path, condition):
    chart = shutil.copytree(EXAMPLE, tmp_path / "application")
    if not condition:
        description = chart / "Chart.yaml"
        description.write_text(description.read_text().replace("condition:", "# condition:"))
    on, off = (pod_of(render(f"tokenIssuer.enabled={each}", "global.region=north", chart=chart))["spec"]
               for each in ("true", "false"))
    assert on["initContainers"] and on["volumes"]
    assert not off.get("initContainers") and not off.get("volumes")


@pytest.mark.parametrize("alias, name", [
    ("tokenIssuer", "test-token-issuer"), ("token_issuer", "test-token-issuer"), ("STS", "test-sts"),
    ("issuer2", "test-issuer2"), ("a" * 57 + "B" * 20, "test-" + "a" * 57),
])
def test_an_alias_gives_valid_names(under_parent, alias, name):
    manifests = under_parent(alias)
    assert {each["metadata"]["name"] for each in manifests.values()} == {name, f"{name}-test"}
    assert settings_of(manifests)["TOKEN_ISSUER"] == f"http://{name}.api-keys.svc:8080"
    assert max(map(len, pod_of(manifests)["metadata"]["labels"].values())) <= 63


def test_an_alias_stays_as_it_is_in_the_selector(under_parent):
    """With fullnameOverride such a release could always be installed, and a selector cannot change."""
    selector = under_parent("tokenIssuer", "fullnameOverride=issuer")["Deployment"]["spec"]["selector"]
    assert selector["matchLabels"]["app.kubernetes.io/name"] == "tokenIssuer"


@pytest.mark.parametrize("name, runs_as", [("ours", "ours"), ("", "default")])
def test_an_existing_service_account(name, runs_as):
    manifests = render(*LEAST, "serviceAccount.create=false", f"serviceAccount.name={name}")
    assert "ServiceAccount" not in manifests
    assert pod_of(manifests)["spec"]["serviceAccountName"] == runs_as


def test_priority_class_reaches_the_pods():
    manifests = render(*LEAST, "priorityClassName=high")
    for pod in pod_of(manifests), manifests["Pod"]:
        assert pod["spec"]["priorityClassName"] == "high"


def test_the_test_pod_can_be_left_out():
    assert render(*LEAST, "tests.enabled=false").keys() == {"Deployment", "Service", "ServiceAccount"}


@pytest.mark.parametrize("kind", ["NodePort", "LoadBalancer"])
def test_an_external_service_does_not_publish_the_probe_port(kind):
    def services(manifests):
        return {each["metadata"]["name"]: (each["spec"].get("type"), each["metadata"].get("annotations"),
                                           [port["port"] for port in each["spec"]["ports"]])
                for each in manifests if each["kind"] == "Service"}
    external = [f"service.type={kind}", "service.annotations.internal=yes", "fullnameOverride=issuer"]
    tokens = {"issuer": (kind, {"internal": "yes"}, [8080])}
    assert services(render_all(*LEAST, *external)) == tokens
    assert "plain http" in notes([*LEAST, *external])

    monitored = render_all(*EVERY_KIND, *external)
    assert services(monitored) == {**tokens, "issuer-probes": (None, None, [8081])}
    (alerts,) = (each["spec"]["groups"][0]["rules"] for each in monitored if each["kind"] == "PrometheusRule")
    assert all('job="issuer-probes"' in alert["expr"] for alert in alerts)


def test_the_tls_port_says_https_and_still_reaches_older_pods():
    plain = render(*LEAST)["Service"]["spec"]["ports"][0]
    tls = render(*LEAST, "tls.secretName=s")["Service"]["spec"]["ports"][0]
    assert (plain["name"], tls["name"], tls["appProtocol"]) == ("http", "https", "https")
    assert tls["targetPort"] == plain["targetPort"]


def test_common_labels_are_everywhere_but_in_selectors():
    plain = render(*EVERY_KIND)
    labelled = render(*EVERY_KIND, "commonLabels.team=a")
    assert len(labelled) == 11
    for each in *labelled.values(), pod_of(labelled):
        assert each["metadata"]["labels"].pop("team") == "a"
    assert labelled == plain


def test_a_resources_own_labels_win_over_common_ones():
    manifests = render(*LEAST, "commonLabels.team=a", "podLabels.team=b")
    assert pod_of(manifests)["metadata"]["labels"]["team"] == "b" and selects(manifests, pod_of(manifests))


def test_namespace_override_is_as_good_as_the_releases_namespace():
    overridden = render(*EVERY_KIND, "namespaceOverride=other")
    assert overridden == render(*EVERY_KIND, options=["--namespace=other"])
    assert "kubectl --namespace other logs" in notes([*LEAST, "namespaceOverride=other"])


@pytest.mark.parametrize("others, assignment", [
    *((LEAST, each) for each in [
        "vault.audience=a", "vault.agent.authPath=auth/jwt", "callers.kubernetes.audience=a",
        "callers.kubernetes.issuer=https://a.test", "callers.kubernetes.subjectPrefix=k:",
        "serviceMonitor.interval=5s", "serviceMonitor.labels={}", "prometheusRule.labels={}",
        "podMonitor.interval=5s", "podMonitor.labels={}", "dashboard.namespace=a", "dashboard.labels={}",
        "dashboard.annotations={}",
        "httpRoute.gateway.name=a", "httpRoute.gateway.namespace=a", "httpRoute.hostnames={a}",
        "httpRoute.paths={/a}", "tests.serviceAccountName=a", "tests.clientSecretName=a",
    ]),
    ([*LEAST, "tests.enabled=false"], "tests.image=a"),
    ([*TRANSIT, "vault.login.role=r"], "signer.key.secretKey=a"),
    ([*TRANSIT, "vault.login.role=r"], "vault.caSecretName=a"),
    ([*TRANSIT, extra_env("VAULT_TOKEN_FILE")], "vault.audience=a"),
    ([METADATA, KEY, CLUSTER, RULE], "token.subject=a"),
    ([METADATA, KEY, CLUSTER, RULE], "token.scopes={a}"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_a_value_without_effect_is_named(others, assignment):
    result = helm_template([*others, assignment.replace("={}", ".a=b")])
    assert f"# WARNING: {assignment.partition('=')[0]} has no effect" in result.stdout
    assert result.stdout.count("WARNING") == 1


def test_warnings_are_in_the_notes():
    assert "podLabels has no effect on helm.sh/chart" in notes([*LEAST, r"podLabels.helm\.sh/chart=a"])
    slower = "readinessProbe.periodSeconds=9"
    assert "readinessProbe has no effect without gateReadiness" in notes([f"tokenIssuer.{slower}"], EXAMPLE)
    assert "WARNING: readinessProbe" in helm_template([f"tokenIssuer.{slower}"], EXAMPLE).stdout
    assert sidecar(slower) == sidecar()


@pytest.mark.parametrize("chart, assignments", [
    (CHART, LEAST), (CHART, EVERY_KIND), (CHART, [*TRANSIT, "vault.login.role=r", "tests.enabled=false"]),
    (CHART, [METADATA, KEY, CLUSTER, RULE, ANONYMOUS, "token.scopes={a}"]), (EXAMPLE, []),
])
def test_defaults_and_values_in_use_cause_no_warning(chart, assignments):
    output = helm_template(assignments, chart).stdout
    assert "kind: Deployment" in output and "WARNING" not in output
