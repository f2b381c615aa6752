"""The dashboard and the sidecars' alerts, asked of a real Prometheus that scrapes real processes."""

import json
import re
import urllib.error
import urllib.request
from urllib.parse import urlencode

import pytest

from harness.charts import CHART, HELMS, LEAST, render, render_all, with_released_defaults
from harness.limits import metric
from harness.prometheus import Prometheus
from harness.services import CALLER, SERVICE, allow, service, subject_of
from harness.support import PATIENCE, ROOT, ReservedPort, wait_for

DASHBOARD = json.loads((CHART / "dashboards/token-issuer.json").read_text())
MONITORS = ["serviceMonitor.enabled=true", "podMonitor.enabled=true", "prometheusRule.enabled=true"]
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
POD = "__meta_kubernetes_pod_"


def probe_address(process):
    return process.probe_url.removeprefix("http://")


def relabelings(rules):
    return [{key.replace("sourceLabels", "source_labels"): value for key, value in rule.items()}
            for rule in rules]


def job_of(monitor, pods):
    """What the operator makes of a PodMonitor. A pod is (namespace, name, container, process)."""
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    found = [{"targets": [probe_address(process)],
              "labels": {"namespace": namespace, "pod": name, "container": container,
                         "endpoint": endpoint["port"], POD + "container_name": container}}
             for namespace, name, container, process in pods]
    return {"job_name": "{namespace}/{name}".format(**monitor["metadata"]), "scrape_interval": "250ms",
            "metrics_path": endpoint["path"], "sample_limit": monitor["spec"]["sampleLimit"],
            "static_configs": found, "relabel_configs": relabelings(endpoint["relabelings"]),
            "metric_relabel_configs": relabelings(endpoint["metricRelabelings"])}


def ask(port, path, **parameters):
    url = f"http://{port.address}/api/v1/{path}?{urlencode(parameters)}"
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, None, PATIENCE) as reply:
            return json.load(reply)["data"]
    except urllib.error.HTTPError as error:
        assert error.code == 503, (parameters, error.read())
    except urllib.error.URLError:
        pass
    return None  # it is starting


def fill(query, variables):
    return re.sub(r"\$(\w+)", lambda found: variables[found[1]], query)


@pytest.mark.slow
def test_every_query_has_data(platform, application, own, tmp_path):
    platform.start_secure(service(allow(CALLER, "GET /reports/*")),
                          service(allow(CALLER), name="finance/down", mode="audit"),
                          settings={"SIGNING_KEY_FILE": None, "KEY_STORE": tmp_path / "keys.json",
                                    "PROBE_ADDR": "127.0.0.1:0"})
    nowhere = own(ReservedPort()).address
    guard = platform.guard(application.url)
    down = platform.guard(f"http://{nowhere}", "finance/down")
    unknown = platform.guard(application.url, "finance/unknown", wait=False).listening()
    good, lost, denied = platform.forwards([
        {"url": guard.secure_url, "service": SERVICE}, {"url": f"https://{nowhere}", "service": SERVICE},
        {"url": guard.secure_url, "service": "finance/unknown"}])

    manifests = render(*MONITORS)
    name = manifests["Service"]["metadata"]["name"]
    pods = [("finance", "reports", "token-issuer", guard.process),
            ("finance", "down", "token-issuer", down.process),
            ("finance", "unknown", "token-issuer", unknown.process),
            ("shop", "web", "token-issuer", good.process),
            ("other", "of-the-library", "token-issuer-proxy", guard.process)]
    labels = {"namespace": "api-keys", "pod": "issuer", "service": name, "endpoint": "probes",
              "container": "token-issuer-proxy"}
    port = own(ReservedPort())
    own(Prometheus(tmp_path, None, port.address, [job_of(manifests["PodMonitor"], pods)], job_name=name,
                   static_configs=[{"targets": [probe_address(platform.issuer)], "labels": labels}]))

    def result(query):
        return (ask(port, "query", query=query) or {}).get("result")

    def traffic():
        good.get("/reports/1"), good.get("/salaries"), lost.get(), denied.get(), down.get()
        platform.ask(), platform.ask("shop/stranger")

    def await_data(queries):
        def all_answered():
            traffic()
            waiting[:] = [query for query in waiting if not result(query)]
            return not waiting
        waiting = list(queries)
        wait_for(all_answered, waiting, 3 * PATIENCE)

    await_data(["count(token_issuer_ready) == 5"])
    offered, everything = {}, {"__rate_interval": "1m"}
    for variable in DASHBOARD["templating"]["list"][1:]:
        query = fill(variable["query"], everything)
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
        values = offered[variable["name"]] = ask(port, f"label/{label}/values", **{"match[]": selector})
        everything[variable["name"]] = variable.get("allValue", f"({'|'.join(values)})")
    assert offered == {"issuer": [name], "namespace": ["api-keys", "finance", "shop"],
                       "service": ["finance/down", SERVICE, "finance/unknown"]}

    chosen = {**everything, "namespace": "(finance|shop)", "service": f"({SERVICE}|finance/down)"}
    await_data(fill(target["expr"], variables) for variables in (everything, chosen)
               for panel in PANELS for target in panel["targets"])
    shown = {}
    for panel in PANELS:
        for target in panel["targets"]:
            series = shown[panel["title"]] = [each["metric"] for each in result(fill(target["expr"], chosen))]
            legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
            assert all(legend <= each.keys() for each in series), panel["title"]
    pair = {"service": SERVICE, "caller": subject_of(CALLER)}
    assert shown["Callers of each service"] == [pair]
    assert {**pair, "reason": "request_not_allowed"} in shown["Callers that guards refused"]

    _, group = manifests["PrometheusRule"]["spec"]["groups"]
    alerts = {rule["alert"]: rule["expr"] for rule in group["rules"]}
    expected = {"TokenIssuerGuardHasNoView": ["unknown"], "TokenIssuerApplicationUnreachable": ["down"],
                "TokenIssuerForwardHasNoToken": ["web"], "TokenIssuerForwardFailing": ["web"]}
    await_data(alerts[alert] for alert in expected)
    for alert, query in alerts.items():
        found = [each["metric"] for each in result(query)]
        assert [each["pod"] for each in found] == expected.get(alert, []), (alert, found)

    served = "".join(pod[3].probe("/metrics").text for pod in pods) + platform.issuer.probe("/metrics").text
    assert set(re.findall(r"token_issuer_\w+", " ".join(alerts.values()))) <= set(re.findall(r"\w+", served))
    manual = (ROOT / "docs/operations.md").read_text()
    names = re.findall(r'(?:# TYPE token_issuer_|reason="|outcome=")(\w+)', served)
    assert {each for each in names if f"`{each}`" not in manual} == set()

    # A replica that does not answer has no metrics of its own, and must still count as not ready.
    (replicas,) = [fill(panel["targets"][0]["expr"], everything)
                   for panel in PANELS if panel["title"] == "Ready replicas of the issuer"]
    assert [each["value"][1] for each in result(replicas)] == ["1"]
    platform.issuer.stop()
    wait_for(lambda: [each["value"][1] for each in result(replicas)] == ["0"], "no ready replica")


def test_a_guard_counts_each_refusal_by_its_reason(platform, application):
    platform.start(service(allow([CALLER, "shop/former"], "GET /reports/*")))
    token, former = platform.token(), platform.token("shop/former")
    platform.change(service(allow(CALLER, "GET /reports/*")))
    guard = platform.guard(application.url)
    unknown = platform.guard(application.url, "finance/unknown", wait=False).listening()
    for endpoint, shown, labels in [
        (guard, None, {"outcome": "unauthorized", "reason": "no_token"}),
        (guard, "nonsense", {"outcome": "unauthorized", "reason": "invalid_token"}),
        (guard, former, {"outcome": "forbidden", "reason": "caller_not_allowed", "service": SERVICE}),
        (guard, token, {"outcome": "forbidden", "reason": "request_not_allowed"}),
        (unknown, token, {"outcome": "unavailable", "reason": "no_view", "service": "finance/unknown"}),
    ]:
        endpoint.get("/salaries", shown)
        assert metric(endpoint.process, "guard_requests_total", **labels) == 1
        assert f"`{labels['reason']}`" in (ROOT / "docs/operations.md").read_text()


def test_every_panel_uses_the_chosen_data_source():
    source, *variables = DASHBOARD["templating"]["list"]
    assert (source["type"], source["query"]) == ("datasource", "prometheus")
    assert {each["datasource"]["uid"] for each in PANELS + variables} == {"${%s}" % source["name"]}


@pytest.mark.parametrize("helm", HELMS)
@pytest.mark.parametrize("reuse_values", [False, True])
def test_the_chart_hands_the_dashboard_to_grafana(helm, reuse_values, tmp_path):
    def dashboards(*assignments):
        return [each for each in render_all(*LEAST, *assignments, chart=chart, helm=helm)
                if each["metadata"]["labels"].get("grafana_dashboard") == "1"]
    chart = with_released_defaults(CHART, tmp_path) if reuse_values else CHART
    assert dashboards() == []
    (found,) = dashboards("dashboard.enabled=true", "dashboard.namespace=grafana", *MONITORS)
    assert (found["kind"], found["metadata"]["namespace"]) == ("ConfigMap", "grafana")
    assert json.loads(found["data"]["token-issuer.json"]) == DASHBOARD
