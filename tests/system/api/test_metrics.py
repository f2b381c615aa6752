"""/metrics, and the chart's ServiceMonitor and alerts, as judged by promtool."""

import json
import re
import subprocess

import pytest
import yaml

from harness.charts import LEAST, helm_template, render
from harness.limits import metric
from harness.proxy import KEYS_ROUTE
from harness.standin import answer
from harness.support import ROOT, replace_file, require_program
from harness.trust import Realms

OURS = {"job": "test-token-issuer-proxy", "namespace": "api-keys"}
POD = {**OURS, "pod": "one"}
IDP = {"kind": "issuer", "name": "https://login.test"}


def promtool(*arguments, text=None):
    result = subprocess.run([require_program("promtool"), *arguments], input=text, capture_output=True,
                            text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def manual():
    return (ROOT / "docs/operations.md").read_text()


@pytest.fixture
def realms(own):
    return own(Realms(issuers=2, keys=3)).up()


@pytest.fixture
def proxy(key_proxy, realms, tmp_path):
    trust = replace_file(tmp_path / "trust.json", realms.trust)
    return realms.wait_resolved(key_proxy(TRUST_FILE=trust, PROBE_ADDR="127.0.0.1:0"))


@pytest.fixture(scope="module")
def rules():
    return render(*LEAST, "prometheusRule.enabled=true")["PrometheusRule"]["spec"]


def test_counts_follow_the_requests(proxy, realms):
    for header in [realms.bearer(), realms.bearer(), realms.bearer(sub="stranger"), None]:
        proxy.mint(headers=header)
    proxy.get("/stranger")
    assert metric(proxy, "tokens_issued_total", route=KEYS_ROUTE) == 2
    assert [metric(proxy, "refusals_total", reason=why) for why in ("no_rule", "no_token")] == [1, 1]
    assert [metric(proxy, "requests_total", route=KEYS_ROUTE, code=n) for n in (200, 401, 403)] == [2, 1, 1]
    assert metric(proxy, "requests_total", route="other", code=404) == 1
    assert metric(proxy, "request_duration_seconds_bucket", le="+Inf") == 4
    assert metric(proxy, "sign_duration_seconds_count") == 2
    assert [metric(proxy, "issuer_keys", issuer=url) for url in realms.urls] == [1, 3]
    text = proxy.probe("/metrics").text
    assert "stranger" not in text
    promtool("check", "metrics", text=text)


def test_gauges_follow_a_dependency(plugin_proxy, metadata):
    def gauges():
        return [metric(proxy, "ready"), *(metric(proxy, f"dependency_{name}", kind="metadata")
                                          for name in ("ready", "stale"))]
    working, metadata.behaviour = metadata.behaviour, answer(503)
    proxy = plugin_proxy(SERVICE_METADATA_REFRESH="100ms")
    proxy.wait_retries("metadata")
    assert gauges() == [0, 0, 0]
    assert metric(proxy, "dependency_attempts_total", kind="metadata", outcome="transient") >= 1
    promtool("check", "metrics", text=proxy.probe("/metrics").text)
    metadata.behaviour = working
    proxy.ready()
    assert gauges() == [1, 1, 0]
    metadata.behaviour = answer(503)
    proxy.wait_until(lambda: gauges() == [1, 1, 1], "the metadata to go stale")


def test_issuer_name_is_escaped(key_proxy, realms, tmp_path):
    trust = json.loads(realms.trust)
    trust["issuers"][0]["url"] = 'a"b\\c'
    proxy = realms.wait_resolved(key_proxy(TRUST_FILE=replace_file(tmp_path / "t.json", json.dumps(trust))))
    text = proxy.probe("/metrics").text
    assert r'issuer="a\"b\\c"' in text
    promtool("check", "metrics", text=text)


def test_manual_has_every_metric_and_reason(proxy):
    text = proxy.probe("/metrics").text
    names = re.findall(r"# TYPE token_issuer_(\w+)", text) + re.findall(r'reason="(\w+)"', text)
    assert names
    assert not {name for name in names if f"`{name}`" not in manual()}


def test_alerts_use_real_metrics_and_have_runbooks(proxy, rules):
    served = set(re.findall(r"^token_issuer_\w+", proxy.probe("/metrics").text, re.M))
    alerts = rules["groups"][0]["rules"]
    assert {rule["alert"] for rule in alerts} == {case[0] for case in FIRING.values()}
    for rule in alerts:
        assert set(re.findall(r"token_issuer_\w+", rule["expr"])) <= served
        assert f"### {rule['alert']}\n" in manual()


def test_service_monitor_finds_the_probe_port():
    assert not {"ServiceMonitor", "PrometheusRule"} & render(*LEAST).keys()
    manifests = render(*LEAST, "serviceMonitor.enabled=true", "serviceMonitor.labels.release=prometheus")
    monitor, service = manifests["ServiceMonitor"], manifests["Service"]
    assert monitor["metadata"]["labels"] == {**service["metadata"]["labels"], "release": "prometheus"}
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    ports = {port["name"]: port["port"] for port in service["spec"]["ports"]}
    assert ports[monitor["spec"]["endpoints"][0]["port"]] == 8081
    assert service["metadata"]["name"] == OURS["job"]


def test_service_monitor_behind_a_closed_network_policy_is_refused():
    policy = "networkPolicy.enabled=true,networkPolicy.from[0].podSelector.matchLabels.a=b"
    assert "monitoringFrom" in helm_template([*LEAST, "serviceMonitor.enabled=true", policy]).stderr


def series(name, values, /, **labels):
    """One sample a minute, in promtool's notation."""
    selector = ",".join(f'{label}="{value}"' for label, value in {**POD, **labels}.items())
    return {"series": f"token_issuer_{name}{{{selector}}}", "values": values}


READY = series("ready", "1x60")
REQUESTS = series("request_duration_seconds_count", "0+100x60")

# The alert, the series that set it off, its labels, and a minute just before it fires.
FIRING = {
    "unready": ("TokenIssuerDown", [series("ready", "0x60")], OURS, 4),
    "unscraped": ("TokenIssuerDown", [series("ready", "1x60", namespace="other")], OURS, 4),
    "dependency": ("TokenIssuerDependencyUnready", [READY, series("dependency_ready", "0x60", **IDP)],
                   {**POD, **IDP}, 4),
    "stale": ("TokenIssuerStaleKeys", [READY, series("dependency_stale", "1x60", **IDP)], {**POD, **IDP}, 29),
    "refusals": ("TokenIssuerRefusals",
                 [READY, REQUESTS, series("refusals_total", "0+11x60", reason="no_rule")],
                 {**OURS, "reason": "no_rule"}, 15),
    "signer": ("TokenIssuerSignerErrors",
               [READY, REQUESTS, series("refusals_total", "0+50x60", reason="signer_error")],
               {**OURS, "reason": "signer_error"}, 10),
    "file": ("TokenIssuerFileRejected", [READY, series("files_rejected", "1x60")], POD, 9),
    "log": ("TokenIssuerLogLinesDropped", [READY, series("log_lines_dropped_total", "0x20 1+1x40")], POD, 20),
}

# A blip of each kind, and another release in trouble.
QUIET = [
    READY, series("ready", "0x60", pod="two"), REQUESTS,
    series("dependency_ready", "0x3 1x57", **IDP), series("dependency_ready", "0x60", job="other"),
    series("dependency_stale", "1x20 0x40", **IDP), series("files_rejected", "1x5 0x55"),
    series("refusals_total", "0+9x60", reason="no_rule"),
    series("refusals_total", "0x5 3x55", reason="signer_unavailable"),
    series("log_lines_dropped_total", "7x60"),
]


def check_rules(tmp_path, rules, inputs, expectations):
    """`expectations` maps a minute to the labels of all the alerts that fire then."""
    checks = [{"expr": 'max without (alertstate, severity) (ALERTS{alertstate="firing"})',
               "eval_time": f"{minute}m",
               "exp_samples": [{"labels": "{%s}" % ",".join(f'{k}="{v}"' for k, v in labels.items()),
                                "value": 1} for labels in firing]}
              for minute, firing in expectations.items()]
    replace_file(tmp_path / "rules.yaml", yaml.safe_dump(rules))
    test = {"rule_files": ["rules.yaml"],
            "tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}]}
    promtool("test", "rules", replace_file(tmp_path / "test.yaml", yaml.safe_dump(test)))


@pytest.mark.parametrize("case", FIRING)
def test_alert_fires_alone_and_on_time(tmp_path, rules, case):
    alert, inputs, labels, before = FIRING[case]
    check_rules(tmp_path, rules, inputs, {before: [], before + 1: [{"alertname": alert, **labels}]})


def test_no_alert_for_blips_or_other_releases(tmp_path, rules):
    check_rules(tmp_path, rules, QUIET, {minute: [] for minute in range(60)})
