"""The PodMonitor for injected sidecars, and the alerts for guards and forwards as judged by promtool."""

import subprocess

import pytest
import yaml

from harness.charts import EXAMPLE, render
from harness.support import ROOT, require_program

JOB = "api-keys/test-token-issuer-proxy"
VIEW, READY = "guard_view_age_seconds", "dependency_ready"
PASSED, FAILED = "guard_request_duration_seconds_count", "guard_upstream_failures_total"
FORWARDED = 'forward_requests_total outcome="forwarded"'
LOST = 'forward_requests_total outcome="upstream_failed"'
EXPIRY, LIFETIME = "dependency_expiry_timestamp_seconds", "dependency_lifetime_seconds"

# The samples, one a minute, and the alert with the minute in which it first fires.
CASES = {
    "old view": ({VIEW: "0+60x30"}, "GuardViewOld", 11),
    "expired view": ({VIEW: "3600+60x30", f'{READY} kind="guard"': "0x30"}, "GuardHasNoView", 2),
    "no view": ({f'{READY} kind="guard"': "0x30"}, "GuardHasNoView", 2),
    "application down": ({PASSED: "0+60x30", FAILED: "0+12x30"}, "ApplicationUnreachable", 6),
    "no token": ({f'{READY} kind="forward"': "0x30", f'{READY} kind="signer"': "0x30"},
                 "ForwardHasNoToken", 5),
    "signer": ({f'{READY} kind="forward"': "1x30", f'{READY} kind="signer"': "0x30"}, "DependencyUnready", 5),
    "upstream down": ({FORWARDED: "0+48x30", LOST: "0+12x30"}, "ForwardFailing", 6),
    "certificate": ({f'{EXPIRY} kind="certificate"': f"{8 * 3600 + 600}x30"}, "CertificateExpiring", 12),
    "token": ({f'{EXPIRY} kind="forward"': "900x30", f'{LIFETIME} kind="forward"': "900x30"},
              "TokenExpiring", 12),
    "token file": ({f'{READY} kind="file"': "0x30"}, "DependencyUnready", 5),
    "short outage": ({VIEW: "0+60x9 3x20", f'{READY} kind="guard"': "0 0 1x28",
                      f'{READY} kind="forward"': "0x3 1x26"}, None, None),
    "few failures": ({PASSED: "0+60x30", FAILED: "0+3x30", FORWARDED: "0+57x30", LOST: "0+3x30"}, None, None),
    "idle": ({PASSED: "9x30", FAILED: "9x30", FORWARDED: "0x30", LOST: "9x30"}, None, None),
}


@pytest.fixture(scope="module")
def manifests():
    return render("podMonitor.enabled=true", "podMonitor.labels.release=a", "prometheusRule.enabled=true")


@pytest.fixture(scope="module")
def group(manifests):
    return manifests["PrometheusRule"]["spec"]["groups"][1]


def test_both_are_off_until_asked_for():
    plain = render("prometheusRule.enabled=true")
    assert "PodMonitor" not in plain and len(plain["PrometheusRule"]["spec"]["groups"]) == 1


def test_the_monitor_looks_at_every_pod(manifests):
    monitor = manifests["PodMonitor"]
    assert (monitor["spec"]["namespaceSelector"], monitor["spec"]["selector"]) == ({"any": True}, {})
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] == "token-probes"
    assert monitor["metadata"]["labels"]["release"] == "a"


def test_the_library_has_the_same_alerts(group):
    library = render("monitoring=true", chart=EXAMPLE, release=JOB.partition("/")[2],
                     options=[f"--values={EXAMPLE / 'keyless-values.yaml'}"])
    assert library["PrometheusRule"]["spec"]["groups"] == [group]


def test_each_alert_has_a_case_and_a_runbook_entry(group):
    alerts = {rule["alert"] for rule in group["rules"]}
    assert alerts == {f"TokenIssuer{alert}" for _, alert, _ in CASES.values() if alert}
    manual = (ROOT / "docs/operations.md").read_text()
    assert [alert for alert in alerts if f"### {alert}\n" not in manual] == []


@pytest.mark.parametrize("case", CASES)
def test_alerts_for_guards_and_forwards_fire_on_time(group, tmp_path, case):
    inputs, alert, first = CASES[case]
    firing = [{"labels": f'{{alertname="TokenIssuer{alert}",namespace="shop"}}', "value": 1}]
    checks = [{"expr": 'count by (alertname, namespace) (ALERTS{alertstate="firing"})',
               "eval_time": f"{minute}m", "exp_samples": firing if alert and minute >= first else []}
              for minute in range(30)]
    series = [{"series": f'token_issuer_{name}{{job="{job}",namespace="shop",{labels}}}', "values": values}
              for key, values in inputs.items() for name, _, labels in [key.partition(" ")]
              for job in (JOB, "another")]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [group]}))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}))
    subprocess.run([require_program("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)
