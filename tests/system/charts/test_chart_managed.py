"""The chart with no signer: managed keys, and this cluster as the issuer. tests/cluster runs the result."""

import json
import subprocess

import pytest
import yaml

from harness.charts import (ANONYMOUS, CHART, CLUSTER, KEY, LEAST, METADATA, OTHER_ISSUER, RULE, VAULT,
                            extra_env, helm_template, notes, pod_of, proxy_of, render, render_all,
                            settings_of, with_released_defaults)
from harness.manual import printed
from harness.proxy import BINARY
from harness.support import ROOT, replace_file, require_program

NAME = "test-token-issuer-proxy"
USUAL = "https://kubernetes.default.svc.cluster.local"
IMPORT = "managedKeys.import.secretName=old"


def account(text):
    return f"callers.rules[0].serviceAccount={text},callers.rules[0].scopes={{read}}"


def trust_of(manifests):
    return json.loads(manifests["ConfigMap"]["data"]["trust.json"])


def assert_decisions(directory, manifests, expected):
    """Has the binary judge each NAMESPACE:NAME by the rendered trust file."""
    tests = [{"claims": {"iss": "in-cluster", "sub": f"system:serviceaccount:{caller}"}, "expect": expect}
             for caller, expect in expected.items()]
    file = replace_file(directory / "trust.json", json.dumps({**trust_of(manifests), "tests": tests}))
    result = subprocess.run([BINARY, "test", file], capture_output=True, text=True)
    assert result.returncode == 0, result


def test_no_values():
    assert render_all() == render_all()
    manifests = render()
    assert manifests["Deployment"]["spec"]["replicas"] == 2
    assert settings_of(manifests).items() >= {
        "KEY_STORE": f"secret:{NAME}-keys", "TOKEN_AUDIENCE": "test", "ALLOW_ANONYMOUS": "false"}.items()
    secret = manifests["Secret"]
    assert secret.keys() == {"apiVersion", "kind", "metadata", "type"}
    assert secret["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    secrets, _ = manifests["Role"]["rules"]
    assert secrets == {"apiGroups": [""], "resources": ["secrets"],
                       "resourceNames": [f"{NAME}-ca", f"{NAME}-keys"],
                       "verbs": ["get", "patch"]}
    assert [each["name"] for each in manifests["RoleBinding"]["subjects"]] == [NAME]
    assert "WARNING" not in notes([])


def test_only_helm_test_is_admitted_and_no_wider_rule_gives_it_more(tmp_path):
    harmless = {f"api-keys:{NAME}-test": {"scopes": ["helm-test"], "audiences": ["helm-test"]}}
    assert render()["Pod"]["spec"]["serviceAccountName"] == f"{NAME}-test"
    others = dict.fromkeys(["api-keys:default", f"api-keys:{NAME}", f"other:{NAME}-test"], "refused")
    assert_decisions(tmp_path, render(), {**harmless, **others})
    assert_decisions(tmp_path, render(RULE), {**harmless, "a:b": {"scopes": ["read"]}})
    assert_decisions(tmp_path, render("tests.enabled=false"), dict.fromkeys(harmless, "refused"))


def test_the_lines_in_the_notes_admit_one_account(tmp_path):
    lines = notes([]).split("callers.yaml:")[1].split("Then run:")[0].replace("NAMESPACE/NAME", "shop/web")
    manifests = render(options=[f"--values={replace_file(tmp_path / 'callers.yaml', lines)}"])
    assert_decisions(tmp_path, manifests,
                     {"shop:web": {"scopes": ["read"]}, "shop:web2": "refused", "shop2:web": "refused"})
    assert pod_of(manifests) == pod_of(render())
    assert "callers.yaml" not in notes([account("shop/web")])


def test_a_whole_namespace(tmp_path):
    assert_decisions(tmp_path, render(account("shop/*")),
                     {"shop:web": {"scopes": ["read"]}, "shop-2:web": "refused"})


def test_service_account_keeps_other_claims_and_means_this_cluster_beside_other_issuers():
    (rule,) = trust_of(render(METADATA, KEY, CLUSTER, "callers.kubernetes.subjectPrefix=k:", OTHER_ISSUER,
                              account("shop/web.v2"), "callers.rules[0].claims.a=b"))["rules"]
    assert rule == {"issuer": "in-cluster", "scopes": ["read"],
                    "claims": {"a": "b", "sub": "system:serviceaccount:shop:web.v2"}}


@pytest.mark.parametrize("assignments, issuers", [
    ([], ["in-cluster"]), ([CLUSTER], ["in-cluster"]),
    (["callers.kubernetes.issuer=https://a.test"], ["https://a.test"]),
    ([RULE, f"callers.deny[0].issuer={USUAL},callers.deny[0].claims.sub=a"], ["in-cluster"]),
    ([METADATA, KEY, CLUSTER, RULE], ["in-cluster"]),
    ([METADATA, KEY, CLUSTER, RULE, f"callers.rules[0].issuer={USUAL}"], ["in-cluster"]),
    ([OTHER_ISSUER, RULE, "callers.rules[0].issuer=https://login.test"], ["https://login.test"]),
    ([METADATA, KEY, CLUSTER, RULE, "callers.kubernetes.issuer=in-cluster"], ["in-cluster"]),
], ids=str)
def test_issuers(assignments, issuers):
    manifests = render(*assignments)
    assert [each["url"] for each in trust_of(manifests)["issuers"]] == issuers
    assert settings_of(manifests)["KUBERNETES_CREDENTIALS_DIR"] in \
        [mount["mountPath"] for mount in proxy_of(manifests)["volumeMounts"]]


@pytest.mark.parametrize("assignment, audience", [
    ("token.audiences={a,b}", "a,b"), (METADATA, None), (extra_env("TOKEN_AUDIENCE", "c"), "c"),
])
def test_the_releases_name_yields_to_any_other_audience(assignment, audience):
    assert settings_of(render(assignment)).get("TOKEN_AUDIENCE") == audience


def test_rotation_and_algorithm():
    settings = settings_of(render("managedKeys.rotation=1h30m,managedKeys.algorithm=RS256,token.ttl=90m"))
    assert (settings["KEY_ROTATION"], settings["KEY_ALGORITHM"]) == ("1h30m", "RS256")


@pytest.mark.parametrize("reuse_values", [False, True])
@pytest.mark.parametrize("callers", [
    ANONYMOUS, "tls.secretName=s,tls.clientCASecretName=ca,token.scopes={read}"])
def test_a_move_from_a_key_file_admits_nobody_new(callers, reuse_values, tmp_path):
    chart = with_released_defaults(CHART, tmp_path) if reuse_values else CHART
    stored = [METADATA, callers, "signer.key.secretKey=mine.pem"]
    before, after = render(*stored, KEY, chart=chart), render(*stored, IMPORT, chart=chart)
    assert after.keys() - before.keys() == {"Secret", "Role", "RoleBinding"}
    changes = settings_of(after).items() ^ settings_of(before).items()
    assert {each for each in changes if not each[0].startswith(("CA_", "SECURE_"))} == {
        ("SIGNING_KEY_FILE", "/run/token-issuer-keys/keys.pem"), ("KEY_STORE", f"secret:{NAME}-keys"),
        ("KEY_IMPORT_FILE", "/run/token-issuer-import/keys.pem"),
        ("KUBERNETES_CREDENTIALS_DIR", "/run/token-issuer-api-server")}
    assert {"name": "token-issuer-import", "secret": {
        "secretName": "old", "items": [{"key": "mine.pem", "path": "keys.pem"}],
    }} in pod_of(after)["spec"]["volumes"]


def test_the_network_policy_leaves_the_way_to_the_api_server_open():
    policy = render("networkPolicy.enabled=true,networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8")
    assert policy["NetworkPolicy"]["spec"]["policyTypes"] == ["Ingress"]


def test_the_manuals_first_rule_and_gate_work_together(tmp_path):
    values = yaml.safe_load(printed("kubernetes.md", "Admit a service account")[0])
    values["callers"]["tests"] = [{"claims": {"sub": "system:serviceaccount:shop:default"},
                                   "request": {"gate": "reports"}, "expect": {"scopes": ["read"]}}]
    manifests = render(options=[f"--values={replace_file(tmp_path / 'v.yaml', json.dumps(values))}"])
    file = replace_file(tmp_path / "trust.json", json.dumps(trust_of(manifests)))
    subprocess.run([BINARY, "test", file], check=True)


@pytest.mark.parametrize("assignments, fix", [
    *(([account(typo)], "write NAMESPACE/NAME") for typo in
      ["web", "shop:web", "system:serviceaccount:shop:web", "shop/", "a/b/c", "NAMESPACE/NAME", "*/web",
       "shop/web-*", "shop/web ", ""]),
    ([account("a/b"), "callers.rules[0].claims.sub=c"], "remove those"),
    ([account("a/b"), "callers.rules[0].issuer=c"], "remove those"),
    ([account("a/b"), "callers.kubernetes.enabled=false"], "set callers.kubernetes.enabled=true"),
    (["callers.rules[0].scopes={read}"], "set its serviceAccount or its claims"),
    (["callers.kubernetes.enabled=false"], "Nobody could get a token"),
    ([VAULT], "set signer.transit.key"),
    (["metadata.select=a"], "Set metadata.url"),
    (["serviceAccount.create=false"], "could read the keys"),
    ([*LEAST, IMPORT], "only when no signer is named"),
    (["managedKeys.import.secretKey=a"], "set managedKeys.import.secretName"),
    ([f"managedKeys.import.secretName={NAME}-keys"], "copy yours"),
    (["managedKeys.rotation=59m59s"], "A token of 1h would outlive"),
    ([RULE, "callers.rules[0].ttl=168.5 H"], "raise managedKeys.rotation"),
    (["managedKeys.algorithm=HS256"], "RS256"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_refusal_says_what_to_set(assignments, fix):
    result = helm_template(assignments)
    assert result.returncode != 0
    assert fix in result.stderr


@pytest.mark.parametrize("read, due, alert, first", [
    ("0+60x30", "9000x30", None, None),
    ("0x30", "9000x30", "TokenIssuerKeyStoreUnread", 11),
    ("0+60x30", "300x30", "TokenIssuerRotationOverdue", 21),
])
def test_alerts_fire_on_time(tmp_path, read, due, alert, first):
    rules = render("prometheusRule.enabled=true")["PrometheusRule"]["spec"]
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
    checks = [{"expr": 'max by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minute}m",
               "exp_samples": firing if alert and minute >= first else []} for minute in range(30)]
    inputs = {"ready": "1x30", "key_store_read_timestamp_seconds": read,
              "key_rotation_due_timestamp_seconds": due}
    series = [{"series": f'token_issuer_{name}{{job="{NAME}",namespace="api-keys"}}', "values": each}
              for name, each in inputs.items()]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}))
    subprocess.run([require_program("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)


def test_every_alert_has_a_runbook_entry():
    for rule in render("prometheusRule.enabled=true")["PrometheusRule"]["spec"]["groups"][0]["rules"]:
        assert f"### {rule['alert']}\n" in (ROOT / "docs/operations.md").read_text()
