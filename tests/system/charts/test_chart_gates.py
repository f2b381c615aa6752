"""Gates and revocations in the chart's values, as the real binary reads them."""

import json
import re
import subprocess

import pytest
import yaml

from harness.charts import (ANONYMOUS, CHART, CLUSTER, KEY, LEAST, METADATA, PLUGIN, RULE, VAULT,
                            helm_template, pod_of, proxy_of, render, settings_of, with_released_defaults)
from harness.manual import printed
from harness.proxy import BINARY
from harness.support import mount_secret, replace_file, require_program

GATE = "callers.gates[0].name=reports,callers.gates[0].scopes={read}"
REVOKED = "callers.revoked[0].claims.sub=robot"
ROUTE = "httpRoute.enabled=true,httpRoute.gateway.name=edge"
BASE = [METADATA, KEY, CLUSTER, RULE]


def trust_of(manifests):
    return manifests["ConfigMap"]["data"]["trust.json"]


@pytest.mark.parametrize("needed, code", [("read", 0), ("write", 1)])
def test_the_example_in_the_manual_with_its_unquoted_time(tmp_path, needed, code):
    (example,) = printed("kubernetes.md", "Gates and revoked tokens")
    example = example.replace("reports, scopes: [read]", f"reports, scopes: [{needed}]")
    text = trust_of(render(METADATA, KEY, options=[f"--values={replace_file(tmp_path / 'v.yaml', example)}"]))
    assert json.loads(text)["revoked"][0]["issued_before"] == re.search("issued_before: (.*)", example)[1]
    file = replace_file(tmp_path / "trust.json", text)
    result = subprocess.run([BINARY, "test", file], capture_output=True)
    assert result.returncode == code, result


def test_a_revocation_reaches_a_running_pod_that_has_no_issuers(launch, key_file, tmp_path):
    values = [KEY, GATE, "token.audiences={api}", "shutdownDelaySeconds=0"]
    before, after = render(*values), render(*values, REVOKED)
    assert pod_of(before) == pod_of(after)
    assert not any("subPath" in mount for mount in proxy_of(before)["volumeMounts"])

    def start(manifests, name):
        (tmp_path / name).mkdir()
        mount_secret(tmp_path / name, "trust.json", trust_of(manifests))
        local = {"LISTEN_ADDR": "127.0.0.1:0", "PROBE_ADDR": "127.0.0.1:0", "SIGNING_KEY_FILE": key_file,
                 "TRUST_FILE": tmp_path / name / "trust.json"}
        assert local.keys() <= settings_of(manifests).keys()
        return launch(**{**settings_of(manifests), **local}).ready()

    issuer = render(*values, ANONYMOUS, "token.scopes={read},token.subject=robot")
    token = start(issuer, "issuer").mint().token
    proxy = start(before, "gate")

    def ask():
        return proxy.request("GET", "/auth/reports", headers={"Authorization": f"Bearer {token}"}).status

    assert (ask(), proxy.get("/auth/reports").status, proxy.mint().status) == (200, 401, 401)
    mount_secret(tmp_path / "gate", "trust.json", trust_of(after))
    proxy.wait_until(lambda: ask() == 401, "the revocation")


def test_gates_can_be_added_to_reused_values(tmp_path):
    old = with_released_defaults(CHART, tmp_path)
    kept = "callers.kubernetes.issuer=https://kubernetes.default.svc.cluster.local"
    assert trust_of(render(*BASE, GATE, REVOKED, chart=old)) == trust_of(render(*BASE, GATE, REVOKED, kept))


@pytest.mark.parametrize("assignments, fix", [
    ([*PLUGIN, VAULT, "vault.login.role=r", GATE], "clear callers.gates"),
    ([*PLUGIN, VAULT, "vault.login.role=r", REVOKED], "clear callers.gates and callers.revoked"),
    ([*LEAST, REVOKED], "set callers.rules or callers.gates"),
    ([*LEAST, GATE], "token.scopes"),
    ([METADATA, KEY, GATE, "tls.secretName=s,tls.clientCASecretName=ca"], "certificate alone gets no token"),
    ([*BASE, "callers.gates[0].name=reports"], "scopes"),
    ([*BASE, "callers.revoked[0].issued_before=2026-01-02"], "issued_before"),
    ([*BASE, GATE, ROUTE, "httpRoute.paths={/auth}"], "remove /auth from"),
    ([*BASE, GATE, ROUTE, "httpRoute.paths={/auth/reports/}"], "remove /auth/reports/ from"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_refusal_says_what_to_set(assignments, fix):
    result = helm_template(assignments)
    assert result.returncode != 0
    assert fix in result.stderr


@pytest.mark.parametrize("paths", [[], ["httpRoute.paths={/,/auth/v1/admin/keys}"]])
def test_gates_leave_the_route_alone(paths):
    assert render(*BASE, ROUTE, GATE, *paths)["HTTPRoute"] == render(*BASE, ROUTE, *paths)["HTTPRoute"]


def test_the_alert_ignores_bad_tokens_at_gates_and_is_not_diluted_by_them(tmp_path):
    rules = render(*LEAST, "prometheusRule.enabled=true", "fullnameOverride=j")["PrometheusRule"]["spec"]
    (alert,) = (each for each in rules["groups"][0]["rules"] if each["alert"] == "TokenIssuerRefusals")
    ours = 'job="j",namespace="api-keys"'
    requests = {"/auth": 10000, "/token": 100}
    refusals = {("/auth", "invalid_token"): 4000, ("/auth", "no_token"): 2000, ("/auth", "scope"): 2000,
                ("/auth", "overloaded"): 2000, ("/token", "no_rule"): 20}
    rates = {f'request_duration_seconds_count{{{ours},route="{route}"}}': rate
             for route, rate in requests.items()}
    rates |= {f'refusals_total{{{ours},route="{route}",reason="{reason}"}}': rate
              for (route, reason), rate in refusals.items()}
    firing = [{"labels": f'{{reason="{reason}"}}', "value": 1} for reason in ("no_rule", "overloaded")]
    test = {"tests": [{
        "interval": "1m",
        "input_series": [{"series": f"token_issuer_{name}", "values": f"0+{rate}x10"}
                         for name, rate in rates.items()],
        "promql_expr_test": [{"expr": f"count by (reason) ({alert['expr']})", "eval_time": "10m",
                              "exp_samples": firing}],
    }]}
    file = replace_file(tmp_path / "test.yaml", yaml.safe_dump(test))
    result = subprocess.run([require_program("promtool"), "test", "rules", file], capture_output=True)
    assert result.returncode == 0, result
