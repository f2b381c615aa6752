"""accessPolicies, and the watch of the trust file. tests/cluster runs the result."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from harness.charts import (ANONYMOUS, CHART, CLUSTER, HELMS, KEY, LEAST, METADATA, OTHER_ISSUER, PLUGIN,
                            RULE, VAULT, extra_env, helm_template, notes, pod_of, proxy_of, render,
                            render_all, settings_of, with_released_defaults)
from harness.support import ROOT, require_program

ON = "accessPolicies.enabled=true"
NAME = "test-token-issuer-proxy"
STORED = [*LEAST, "token.scopes={read}"]
SIGNERS = {
    "managed": [],
    "key": [METADATA, KEY],
    "transit": [METADATA, "signer.transit.key=k", VAULT, "vault.login.role=r"],
    "own certificate": ["tls.secretName=s"],
}
CLUSTER_WIDE = {
    "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "MutatingWebhookConfiguration"}


def of_kind(manifests, kind):
    return [each for each in manifests if each["kind"] == kind]


def rights(roles):
    return {(resource, name): set(rule["verbs"]) for role in roles for rule in role["rules"]
            for resource in rule["resources"] for name in rule.get("resourceNames", ["*"])}


def rights_of_the_pods(manifests):
    (deployment,) = of_kind(manifests, "Deployment")
    account = {"kind": "ServiceAccount", "name": deployment["spec"]["template"]["spec"]["serviceAccountName"],
               "namespace": deployment["metadata"]["namespace"]}
    bound = [(each["roleRef"]["kind"], each["roleRef"]["name"]) for each in manifests
             if each.get("subjects") == [account]]
    return rights(each for each in manifests if (each["kind"], each["metadata"]["name"]) in bound)


def trust_of(manifests):
    return json.loads(manifests["ConfigMap"]["data"]["trust.json"])


@pytest.mark.parametrize("helm", HELMS)
def test_it_is_off_unless_asked_for_and_one_value_turns_it_on(helm, tmp_path):
    for chart in CHART, with_released_defaults(CHART, tmp_path):
        off = render(*STORED, chart=chart, helm=helm)
        assert not off.keys() & CLUSTER_WIDE and "ACCESS_POLICIES" not in settings_of(off)
        on = render(ON, *STORED, chart=chart, helm=helm)
        assert [each["url"] for each in trust_of(on)["issuers"]] == ["in-cluster"]
        assert on.keys() >= CLUSTER_WIDE and settings_of(on)["ACCESS_POLICIES"] == "true"
        assert not [kind for kind in CLUSTER_WIDE if "namespace" in on[kind]["metadata"]]


def test_an_uninstall_keeps_the_resource_and_not_the_webhook():
    kept = {each["kind"] for each in render_all(ON)
            if each["metadata"].get("annotations", {}).get("helm.sh/resource-policy") == "keep"}
    assert kept == {"CustomResourceDefinition", "Secret"}


@pytest.mark.parametrize("signer", SIGNERS)
def test_each_signer_gets_the_ca_and_only_the_rights_that_it_needs(signer):
    manifests = render_all(ON, *SIGNERS[signer], "namespaceOverride=auth")
    stores = [f"{NAME}-ca"] + [f"{NAME}-keys"] * (METADATA not in SIGNERS[signer])
    assert [each["metadata"]["name"] for each in of_kind(manifests, "Secret")] == stores
    assert rights_of_the_pods(manifests) == {
        **{("secrets", name): {"get", "patch"} for name in stores},
        ("configmaps", NAME): {"get", "list", "watch"},
        ("accesspolicies", "*"): {"get", "list", "watch"},
        ("accesspolicies/status", "*"): {"patch"},
        ("mutatingwebhookconfigurations", "token-issuer"): {"get", "list", "watch", "patch"},
    }


@pytest.mark.parametrize("role", ["admin", "edit", "view"])
def test_teams_write_policies_but_not_their_status(role):
    label = f"rbac.authorization.k8s.io/aggregate-to-{role}"
    roles = [each for each in of_kind(render_all(ON), "ClusterRole")
             if each["metadata"]["labels"].get(label) == "true"]
    writes = set() if role == "view" else {"create", "update", "patch", "delete", "deletecollection"}
    assert rights(roles) == {("accesspolicies", "*"): {"get", "list", "watch"} | writes}


def test_the_webhook_and_the_sidecars_reach_a_name_in_the_certificate():
    manifests = render_all(ON, "namespaceOverride=auth", "image.digest=sha256:" + "a" * 64)
    by_kind = {each["kind"]: each for each in manifests}
    settings, configuration = settings_of(by_kind), by_kind["MutatingWebhookConfiguration"]
    (webhook,) = configuration["webhooks"]
    service = {"name": f"{NAME}-secure", "namespace": "auth", "port": 8443, "path": "/inject"}
    assert webhook["clientConfig"] == {"service": service}
    assert service["name"] in [each["metadata"]["name"] for each in of_kind(manifests, "Service")]
    assert f"{NAME}-secure.auth.svc" in settings["SECURE_NAMES"].split(",")
    assert settings["INJECT_ISSUER_URL"] == f"https://{NAME}-secure.auth.svc:8443"
    assert settings["INJECT_WEBHOOK"] == configuration["metadata"]["name"]
    assert settings["INJECT_IMAGE"] == proxy_of(by_kind)["image"]


def test_the_webhook_fails_closed_for_annotated_pods_and_no_others():
    (webhook,) = render(ON)["MutatingWebhookConfiguration"]["webhooks"]
    assert webhook["failurePolicy"] == "Fail" and not {"namespaceSelector", "objectSelector"} & webhook.keys()
    (condition,) = webhook["matchConditions"]
    assert condition["expression"].startswith("has(object.metadata.annotations) && ")
    pattern = re.compile(condition["expression"].split("'")[1])
    ours = ["token-issuer.internal/guard", "Token-Issuer.INTERNAL/Guard", "env.token-issuer.internal/A",
            "evn.token-issuer.internal/A"]
    others = ["token-issuer", "my-token-issuer.internal/a", "token-issuer.internal.example/a",
              "token-issuer-internal/a", "a/token-issuer.internal"]
    assert [name for name in ours + others if pattern.search(name)] == ours


@pytest.mark.parametrize("others", [
    [METADATA, KEY], [ANONYMOUS, "token.scopes={read}"],
    [OTHER_ISSUER, "callers.issuers[0].subject_prefix=o:"],
], ids=["key", "anonymous", "other issuer"])
def test_trusting_the_cluster_for_services_grants_nothing_else(others):
    manifests = render(ON, *others)
    trust = trust_of(manifests)
    assert trust["rules"] == [] and trust["issuers"][0]["url"] == "in-cluster"
    assert trust["issuers"][0]["for_services"] == {"sub": "system:serviceaccount:*"}
    assert settings_of(manifests)["ALLOW_ANONYMOUS"] == json.dumps(ANONYMOUS in others)


def test_a_denial_needs_no_rule():
    assert trust_of(render(ON, METADATA, KEY, "callers.deny[0].claims.sub=a"))["deny"]


@pytest.mark.parametrize("peers, tests, plain", [(False, False, 0), (False, True, 1), (True, False, 1)])
def test_only_the_secure_port_is_open_to_all(peers, tests, plain):
    listed = ["networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8"] * peers
    policy = render(ON, "networkPolicy.enabled=true", f"tests.enabled={tests}", *listed)["NetworkPolicy"]
    assert [([port["port"] for port in rule["ports"]], len(rule.get("from") or []))
            for rule in policy["spec"]["ingress"]] == [([8443], 0)] + [([8080], 1)] * plain


@pytest.mark.parametrize("assignments, fix", [
    ([*PLUGIN, VAULT, "vault.login.role=r"], "use another signer"),
    (["tls.secretName=s,tls.clientCASecretName=c"], "clear tls.clientCASecretName"),
    ([extra_env("TLS_CLIENT_CA_FILE")], "TLS_CLIENT_CA_FILE in extraEnv"),
    (["callers.kubernetes.enabled=false", RULE], "for services alone"),
    ([METADATA, KEY, RULE], "for services alone"),
    (["callers.kubernetes.audience=a"], "callers.kubernetes.audience=token-issuer"),
    (["callers.issuers[0].url=in-cluster,callers.issuers[0].audiences={a}"], "remove in-cluster"),
    ([METADATA, KEY, "serviceAccount.create=false"], "set serviceAccount.name"),
    ([METADATA, f"signer.key.secretName={NAME}-ca"], "copy yours"),
    ([r"podAnnotations.Token-Issuer\.internal/calls=a/b"], "from podAnnotations"),
    (LEAST, "token.scopes"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_what_cannot_work_says_why(assignments, fix):
    assert fix in helm_template([ON, *assignments]).stderr


@pytest.mark.parametrize("helm", HELMS)
def test_a_cluster_without_native_sidecars_is_refused(helm):
    assert "Kubernetes 1.29" in helm_template([ON], options=["--kube-version=1.28.9"], helm=helm).stderr
    render(ON, options=["--kube-version=v1.29.0-eks-1"], helm=helm)


@pytest.fixture
def installed(tmp_path):
    """Options with which `lookup` finds the release api-keys/test. Helm 4 would want a whole API server."""
    manifests, replies = render(ON), {}
    for kind in "Deployment", "MutatingWebhookConfiguration", "ServiceAccount", "ConfigMap":
        version, metadata = manifests[kind]["apiVersion"], manifests[kind]["metadata"]
        metadata["annotations"] = {"meta.helm.sh/release-name": "test",
                                   "meta.helm.sh/release-namespace": "api-keys"}
        group, plural = f"/apis/{version}" if "/" in version else f"/api/{version}", f"{kind.lower()}s"
        replies.setdefault(group, {"kind": "APIResourceList", "groupVersion": version, "resources": []})
        replies[group]["resources"].append(
            {"name": plural, "kind": kind, "namespaced": "namespace" in metadata})
        scope = "/namespaces/api-keys" * ("namespace" in metadata)
        replies[f"{group}{scope}/{plural}/{metadata['name']}"] = manifests[kind]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = replies.get(self.path.partition("?")[0])
            self.send_response(200 if reply else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply or {}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        (tmp_path / "kubeconfig").touch(0o600)
        yield ["--dry-run=server", f"--kubeconfig={tmp_path}/kubeconfig",
               f"--kube-apiserver=http://127.0.0.1:{server.server_port}"]
        server.shutdown()


def test_an_upgrade_removes_the_webhook_only_when_told_to(installed):
    upgrade = {"options": [*installed, "--is-upgrade"], "helm": "helm-3"}
    assert "would remove the webhook" in helm_template([], **upgrade).stderr
    assert "MutatingWebhookConfiguration" in render(ON, **upgrade)
    assert "MutatingWebhookConfiguration" not in render("accessPolicies.enabled=false", **upgrade)


def test_a_second_release_is_told_of_the_first(installed):
    second = {"options": installed, "helm": "helm-3", "release": "second"}
    assert "api-keys/test does" in helm_template([ON], **second).stderr
    render(**second)


def test_pods_watch_their_trust_file_where_they_have_a_role():
    watching = render()
    assert settings_of(watching)["TRUST_FILE"] == f"configmap:{watching['ConfigMap']['metadata']['name']}"
    assert rights([watching["Role"]])["configmaps", NAME] == {"get", "list", "watch"}
    assert "token-issuer-trust" not in str(pod_of(watching))
    mounting = render(METADATA, KEY, CLUSTER, RULE)
    assert "Role" not in mounting and settings_of(mounting)["TRUST_FILE"].startswith("/run/")
    assert "configmaps" not in str(render(ANONYMOUS)["Role"])


def test_the_notes_give_a_policy_and_say_what_an_uninstall_does():
    text = notes([ON, "imagePullSecrets[0].name=a"])
    (policy,) = (yaml.safe_load(part) for part in text.split("\n\n") if "kind: AccessPolicy" in part)
    assert policy["spec"]["allow"]
    assert "pull secrets of their own" in text and "start with no sidecar" in text
    assert "callers.yaml" not in text and "AccessPolicy" not in notes([])


@pytest.mark.parametrize("assignments, kind, alert, first", [
    ([], "policies", "TokenIssuerPoliciesUnconfirmed", 5),
    ([ON], "webhook", "TokenIssuerWebhookNotKept", 2),
    ([ON], "metadata", None, None),
])
def test_alerts_fire_on_time(tmp_path, assignments, kind, alert, first):
    rules = render("prometheusRule.enabled=true", *assignments)["PrometheusRule"]["spec"]
    ours = f'job="{NAME}",namespace="api-keys"'
    series = [{"series": f"token_issuer_{name}", "values": "1x10"}
              for name in (f"ready{{{ours}}}", f'dependency_stale{{{ours},kind="{kind}"}}')]
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
    checks = [{"expr": 'max by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minute}m",
               "exp_samples": firing if alert and minute >= first else []} for minute in range(10)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}))
    subprocess.run([require_program("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)
    assert not alert or f"### {alert}\n" in (ROOT / "docs/operations.md").read_text()
