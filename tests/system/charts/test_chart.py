"""What the charts render, and what they refuse. tests/cluster runs the result."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from harness.charts import (ANONYMOUS, CHART, CLUSTER, EXAMPLE, KEY, LEAST, LIBRARY, METADATA, OTHER_ISSUER,
                            PLUGIN, RULE, TRANSIT, VAULT, extra_env, helm_template, pod_of, proxy_of, render,
                            selects, settings_of, sidecar)
from harness.proxy import BINARY
from harness.support import require_program


def test_defaults():
    manifests = render(*LEAST)
    assert manifests.keys() == {"Deployment", "Service", "ServiceAccount", "Pod"}
    proxy = proxy_of(manifests)
    assert proxy["livenessProbe"]["httpGet"]["path"] == "/livez"
    assert proxy["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert "startupProbe" not in proxy
    assert settings_of(manifests)["TOKEN_ISSUER"] == "http://test-token-issuer-proxy.api-keys.svc:8080"
    assert selects(manifests, pod_of(manifests)) and not selects(manifests, manifests["Pod"])


@pytest.mark.parametrize("assignments, fix", [
    ([KEY, ANONYMOUS], "Set metadata.url"),
    ([*LEAST, extra_env("SERVICE_METADATA_FILE")], "clear metadata.url"),
    ([*PLUGIN, KEY], "Set exactly one signer"),
    ([METADATA, KEY], "callers.allowAnonymous=true"),
    ([METADATA, "signer.plugin.signPath=p", VAULT, "vault.agent.role=r"], "callers.allowAnonymous=true"),
    ([*LEAST, extra_env("ALLOW_ANONYMOUS")], "already sets ALLOW_ANONYMOUS"),
    (PLUGIN, "set vault.address"),
    ([*PLUGIN, VAULT], "one source of a Vault token"),
    ([*PLUGIN, VAULT, "vault.agent.role=r", "token.ttl=5m"], "clear the values under token"),
    ([*LEAST, VAULT], "clear the values under vault"),
    ([*LEAST, "signer.plugin.role=r"], "set signer.plugin.signPath"),
    ([*LEAST, "podDisruptionBudget.enabled=true", "replicaCount=1"], "set replicaCount"),
    ([*LEAST, "networkPolicy.enabled=true"], "networkPolicy.from"),
    ([*LEAST, "httpRoute.enabled=true"], "set httpRoute.gateway.name"),
    ([*LEAST, "signer.transit.key=k"], "Set exactly one signer"),
    ([*LEAST, "signer.transit.mount=m"], "set signer.transit.key"),
    ([*PLUGIN, VAULT, "vault.agent.role=r", "vault.login.role=r"], "one source of a Vault token"),
    ([*PLUGIN, VAULT, "vault.agent.role=r", "vault.login.mount=jwt"], "set vault.login.role"),
    ([METADATA, KEY, CLUSTER], "set callers.rules"),
    ([METADATA, KEY, RULE], "A rule has no issuer"),
    ([METADATA, KEY, RULE, OTHER_ISSUER], "A rule has no issuer"),
    ([METADATA, KEY, RULE, CLUSTER, OTHER_ISSUER], "set callers.kubernetes.subjectPrefix"),
    ([METADATA, KEY, RULE, CLUSTER, OTHER_ISSUER, "callers.kubernetes.subjectPrefix=k:"], "has no issuer"),
    ([METADATA, KEY, CLUSTER, "callers.rules[0].claims.sub=a"], "set its scopes"),
    ([METADATA, KEY, CLUSTER, RULE, "callers.rules[0].audience=a"], "audience"),
    ([METADATA, "signer.plugin.signPath=p", VAULT, "vault.login.role=r", CLUSTER, RULE], "set its role"),
    ([METADATA, KEY, "tls.secretName=s", "tls.clientCASecretName=ca", "httpRoute.enabled=true",
      "httpRoute.gateway.name=edge"], "gateway's client certificate"),
    ([*LEAST, CLUSTER, RULE], "token.scopes"),
    ([METADATA, KEY, "tls.clientCASecretName=ca"], "set tls.secretName"),
    ([*LEAST, "networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8"], "set networkPolicy.enabled=true"),
    ([*LEAST, "networkPolicy.monitoringFrom[0].ipBlock.cidr=10.0.0.0/8"], "set networkPolicy.enabled=true"),
    ([*LEAST, "serviceAccount.create=false", "serviceAccount.annotations.a=b"], "serviceAccount.annotations"),
    ([*LEAST, r"commonLabels.app\.kubernetes\.io/name=other"], "remove it from commonLabels"),
    ([*LEAST, "signer.transit.publishAhead=1h"], "publishAhead belongs to the Transit signer"),
    ([*LEAST, "enabled=false"], "condition: token-issuer-proxy.enabled"),
    ([*LEAST, "enable=true"], "enable"),
    ([*LEAST, "service.typ=NodePort"], "typ"),
    ([*LEAST, "service.type=ExternalName"], "LoadBalancer"),
    ([*LEAST, "namespaceOverride=Other"], "namespaceOverride"),
    ([*LEAST, "retryStatuses={200}"], "retryStatuses"),
    ([METADATA, KEY, CLUSTER, RULE, "callers.rules[0].claims.scope.words=a"], "words"),
    ([METADATA, KEY, CLUSTER, RULE, "callers.rules[0].claims.id=9007199254740993"], "claims"),
    ([*LEAST, "replicas=3"], "replicas"),
    ([*LEAST, "signer.key.secretname=x"], "secretname"),
    ([*LEAST, "token.ttl=soon"], "ttl"),
    ([*LEAST, "callers.allowAnonymous=no"], "allowAnonymous"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_refusal_says_what_to_set(assignments, fix):
    result = helm_template(assignments)
    assert result.returncode != 0
    assert fix in result.stderr


@pytest.mark.parametrize("value, setting", [("null", None), ("0", "0"), ("1000000", "1000000")])
def test_only_zero_turns_the_rate_limit_off(value, setting):
    assert settings_of(render(*LEAST, f"rateLimit={value}")).get("RATE_LIMIT") == setting


def test_optional_settings_are_rendered_only_when_set():
    transit = ["signer.transit.key=k", VAULT, "vault.login.role=r", "signer.key.secretName="]
    for chart in lambda *more: render(METADATA, ANONYMOUS, *more), sidecar:
        assert not settings_of(chart(*transit)).keys() & {"TRANSIT_PUBLISH_AHEAD", "RETRY_STATUSES"}
        settings = settings_of(chart(*transit, "signer.transit.publishAhead=0s", "retryStatuses={404,403}"))
        assert (settings["TRANSIT_PUBLISH_AHEAD"], settings["RETRY_STATUSES"]) == ("0s", "404,403")


def test_vault_token_in_the_environment_is_a_source():
    assert settings_of(render(*TRANSIT, extra_env("VAULT_TOKEN")))["VAULT_TOKEN"] == "x"


@pytest.mark.parametrize("source", ["vault.login.role", "vault.agent.role"])
def test_vault_token_beside_another_source_is_named(source):
    output = helm_template([*TRANSIT, f"{source}=r", extra_env("VAULT_TOKEN")]).stdout
    assert f"# WARNING: VAULT_TOKEN in extraEnv has no effect beside {source}." in output


def test_the_grace_period_covers_a_late_stop():
    usage = subprocess.check_output([BINARY, "--help"], text=True)
    timeout = int(re.search(r"SHUTDOWN_TIMEOUT \(default (\d+)s", usage)[1])
    pod = pod_of(render(METADATA, KEY, ANONYMOUS, "shutdownDelaySeconds=40"))["spec"]
    assert pod["terminationGracePeriodSeconds"] > 40 + timeout + 1.5


def test_rules_may_match_words_and_integers():
    claims = {"scope": {"word": "read"}, "project_id": 123456789012, "group": [7, "a", {"word": "b"}]}
    rules = json.dumps([{"claims": claims, "scopes": ["read"]}])
    manifests = render(METADATA, KEY, CLUSTER, options=[f"--set-json=callers.rules={rules}"])
    assert json.loads(manifests["ConfigMap"]["data"]["trust.json"], parse_float=str)["rules"][0]["claims"] \
        == claims


def test_the_agent_gets_the_namespace_and_the_ca():
    manifests = render(*PLUGIN, VAULT, "vault.agent.role=r", "vault.namespace=team", "vault.caSecretName=ca")
    annotations = pod_of(manifests)["metadata"]["annotations"]
    assert annotations["vault.hashicorp.com/namespace"] == "team"
    assert annotations["vault.hashicorp.com/tls-secret"] == "ca"


def test_the_binary_accepts_the_rendered_settings(launch, metadata, key_file):
    settings = settings_of(render(
        KEY, ANONYMOUS, f"metadata.url={metadata.services_url}", "metadata.select=nvct-api", "logLevel=debug",
        "token.subject=installer", "token.scopes={read,write}", "token.ttl=1h30m", "shutdownDelaySeconds=0",
    ))
    local = {"LISTEN_ADDR": "127.0.0.1:0", "PROBE_ADDR": "127.0.0.1:0", "SIGNING_KEY_FILE": key_file}
    proxy = launch(**{**settings, **local}).ready()
    claims = proxy.verify(proxy.mint().token)
    assert (claims["sub"], claims["scopes"], claims["aud"]) == ("installer", ["read", "write"], ["nvct-id"])
    assert claims["exp"] - claims["iat"] == 5400


def test_every_setting_in_the_templates_is_one_of_the_binarys():
    templates = "".join(file.read_text() for file in CHART.parent.glob("*/templates/*.tpl"))
    names = set(re.findall(r"^(?!WARNING:)([A-Z_]+):", templates, re.MULTILINE))
    known = set(re.findall(r"[A-Z_]{4,}", subprocess.check_output([BINARY, "--help"], text=True)))
    assert len(names) > 10
    assert names <= known


def test_charts_have_the_binarys_version():
    version = subprocess.check_output([BINARY, "--version"], text=True).split()[1]
    for chart in CHART, LIBRARY:
        description = yaml.safe_load((chart / "Chart.yaml").read_text())
        assert description["version"] == description["appVersion"] == version


def test_extras_reach_the_pod():
    manifests = render(KEY, ANONYMOUS, extra_env("SERVICE_METADATA_FILE", "/extra/services.json"),
                       "extraVolumes[0].name=extra,extraVolumes[0].configMap.name=services",
                       "extraVolumeMounts[0].name=extra,extraVolumeMounts[0].mountPath=/extra",
                       "nodeSelector.pool=admin", "podLabels.team=a",
                       r"podLabels.app\.kubernetes\.io/name=other")
    pod = pod_of(manifests)
    assert settings_of(manifests)["SERVICE_METADATA_FILE"] == "/extra/services.json"
    assert {"name": "extra", "mountPath": "/extra"} in proxy_of(manifests)["volumeMounts"]
    assert {"name": "extra", "configMap": {"name": "services"}} in pod["spec"]["volumes"]
    assert pod["spec"]["nodeSelector"] == {"pool": "admin"}
    assert pod["metadata"]["labels"]["team"] == "a" and selects(manifests, pod)


def test_trust_file_joins_the_cluster_and_other_issuers():
    assignments = [METADATA, KEY, CLUSTER, "callers.kubernetes.subjectPrefix=k8s:", OTHER_ISSUER, RULE,
                   "callers.rules[0].issuer=in-cluster",
                   "callers.rules[1].issuer=https://login.test,callers.rules[1].claims.admin=true",
                   "callers.rules[1].scopes={admin}"]
    manifests = render(*assignments)
    trust = json.loads(manifests["ConfigMap"]["data"]["trust.json"])
    urls = ["in-cluster", "https://login.test"]
    assert [each["url"] for each in trust["issuers"]] == [each["issuer"] for each in trust["rules"]] == urls
    assert trust["issuers"][0]["subject_prefix"] == "k8s:"
    assert trust["rules"][1]["claims"] == {"admin": True}
    assert settings_of(manifests)["ALLOW_ANONYMOUS"] == "false"
    assert pod_of(render(*assignments, "callers.rules[0].ttl=1m")) == pod_of(manifests)


def test_vault_values_and_limits_become_settings():
    manifests = render("signer.transit.mount=keys", "vault.namespace=team", "vault.login.mount=jwt",
                       "rateLimit=0", "maxConnections=64",
                       options=[f"--values={CHART}/ci/transit-values.yaml"])
    settings = settings_of(manifests)
    assert settings.items() >= {
        "TRANSIT_MOUNT": "keys", "VAULT_NAMESPACE": "team", "VAULT_AUTH_MOUNT": "jwt", "RATE_LIMIT": "0",
        "MAX_CONNECTIONS": "64",
    }.items()
    mounted = {mount["mountPath"] for mount in proxy_of(manifests)["volumeMounts"]}
    assert {settings[name].rpartition("/")[0] for name in ("VAULT_CACERT", "VAULT_AUTH_JWT_FILE")} <= mounted


def test_network_policy_opens_the_probe_port_only_when_asked():
    def ports(*more):
        policy = render(*LEAST, "networkPolicy.enabled=true", *more,
                        "networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8")
        return [(rule["ports"], len(rule["from"])) for rule in policy["NetworkPolicy"]["spec"]["ingress"]]
    assert ports() == [([{"port": 8080, "protocol": "TCP"}], 2)]
    assert ports("tests.enabled=false") == [([{"port": 8080, "protocol": "TCP"}], 1)]
    assert ports("networkPolicy.monitoringFrom[0].ipBlock.cidr=10.0.0.0/8")[1] == \
        ([{"port": 8081, "protocol": "TCP"}], 1)


def test_route_in_the_same_namespace_needs_no_grant():
    manifests = render(*LEAST, "httpRoute.enabled=true", "httpRoute.gateway.name=edge")
    assert manifests["HTTPRoute"]["spec"]["parentRefs"] == [{"name": "edge", "namespace": "api-keys"}]
    assert "ReferenceGrant" not in manifests


def test_nvcf_values_keep_what_nvcf_depends_on():
    manifests = render(release="admin-issuer-proxy", options=[f"--values={CHART}/ci/nvcf-values.yaml"])
    assert manifests["Deployment"]["spec"]["selector"]["matchLabels"] == {
        "app.kubernetes.io/name": "helm-admin-token-issuer-proxy",
        "app.kubernetes.io/instance": "admin-issuer-proxy",
    }
    pod = pod_of(manifests)
    assert pod["spec"]["serviceAccountName"] == "admin-issuer-proxy"
    (login,) = pod["spec"]["volumes"]
    assert login["projected"]["sources"][0]["serviceAccountToken"]["audience"] == \
        settings_of(manifests)["VAULT_ADDR"]
    assert {name.partition("/")[2]: value for name, value in pod["metadata"]["annotations"].items()} == {
        "agent-inject": "true", "agent-inject-token": "true", "agent-run-as-user": "1000",
        "role": "admin-issuer-proxy", "auth-path": "auth/jwt",
        "agent-service-account-token-volume-name": login["name"],
    }
    route, grant = manifests["HTTPRoute"], manifests["ReferenceGrant"]
    assert route["spec"]["rules"] == [{
        "matches": [{"path": {"type": "PathPrefix", "value": "/v1/admin/keys"}}],
        "backendRefs": [{"name": "admin-token-issuer-proxy", "namespace": "api-keys", "port": 8080}],
    }]
    assert grant["metadata"]["namespace"] == "api-keys"
    assert grant["spec"]["from"][0]["namespace"] == route["metadata"]["namespace"] == "envoy-gateway-system"
    assert grant["spec"]["to"] == [{"group": "", "kind": "Service", "name": "admin-token-issuer-proxy"}]


def test_sidecar_serves_tokens_on_loopback_and_no_probe_waits():
    manifests = sidecar("holdApplication=false")
    (proxy,) = pod_of(manifests)["spec"]["initContainers"]
    assert proxy["restartPolicy"] == "Always"
    assert settings_of(manifests)["LISTEN_ADDR"] == "127.0.0.1:8180"
    assert "readinessProbe" not in proxy
    for probe in "startupProbe", "livenessProbe":
        assert proxy[probe]["httpGet"] == {"path": "/livez", "port": 8181}


def test_library_works_as_a_packaged_dependency(tmp_path):
    chart = shutil.copytree(EXAMPLE, tmp_path / "application", ignore=shutil.ignore_patterns("charts"))
    description = yaml.safe_load((chart / "Chart.yaml").read_text())
    description["dependencies"][0]["repository"] = f"file://{LIBRARY}"
    (chart / "Chart.yaml").write_text(yaml.safe_dump(description))
    subprocess.run([require_program("helm"), "dependency", "update", "--skip-refresh", chart], check=True)
    assert render(chart=chart) == render(chart=EXAMPLE)


def test_sidecar_has_a_vault_agent_start_first():
    manifests = sidecar("signer.key.secretName=", "signer.plugin.signPath=p", VAULT, "vault.agent.role=r")
    annotations = pod_of(manifests)["metadata"]["annotations"]
    assert annotations["vault.hashicorp.com/agent-init-first"] == "true"
    assert annotations["vault.hashicorp.com/agent-run-as-user"] == "1000"


@pytest.mark.parametrize("assignment, fix", [
    ("metadata.url=", "Set metadata.url"), ("port=8181", "set probePort"), ("hold=true", "hold"),
])
def test_sidecar_refusal_says_what_to_set(assignment, fix):
    result = helm_template([f"tokenIssuer.{assignment}"], EXAMPLE)
    assert result.returncode != 0
    assert fix in result.stderr


@pytest.mark.parametrize("read", [
    lambda chart: yaml.safe_load((chart / "values.yaml").read_text()),
    lambda chart: json.loads((chart / "values.schema.json").read_text())["properties"],
    lambda chart: json.loads((chart / "values.schema.json").read_text())["definitions"],
], ids=["values", "schema", "definitions"])
def test_the_two_charts_agree_on_what_they_share(read):
    """Helm cannot share values or a schema as it shares the template."""
    own = {"issuer", "tokenFiles", "serveTokens", "port", "probePort", "holdApplication", "gateReadiness",
           "guard", "forwards", "serviceName"}
    shared = {name: value for name, value in read(LIBRARY).items() if name not in own}
    assert shared == {name: read(CHART)[name] for name in shared}
