"""The issuer's own CA in its chart, and in the library. tests/cluster runs the result."""

import base64
import json
import subprocess

import pytest
import yaml

from harness.charts import (ANONYMOUS, CHART, EXAMPLE, HELMS, LEAST, extra_env, helm_template, notes, pod_of,
                            proxy_of, render, render_all, settings_of, with_released_defaults)
from harness.crypto import Authority
from harness.services import allow, service
from harness.support import ROOT, replace_file, require_program

NAME = "test-token-issuer-proxy"
HOST = f"{NAME}-secure.api-keys.svc"
POLICY = "networkPolicy.enabled=true,networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8"
GUARD = {"service": "finance/reports", "port": 8080}
FORWARD = {"port": 9001, "service": "ops/m", "url": "https://m.ops.svc:8080"}


def by_name(manifests, kind):
    return {each["metadata"]["name"]: each for each in manifests if each["kind"] == kind}


@pytest.mark.parametrize("helm", HELMS)
@pytest.mark.parametrize("reuse_values", [False, True])
def test_the_ca_is_kept_as_the_keys_are(helm, reuse_values, tmp_path):
    chart = with_released_defaults(CHART, tmp_path) if reuse_values else CHART
    secrets = by_name(render_all(ANONYMOUS, chart=chart, helm=helm), "Secret")
    assert list(secrets) == [f"{NAME}-ca", f"{NAME}-keys"]
    for secret in secrets.values():
        del secret["metadata"]["name"]
    assert secrets[f"{NAME}-ca"] == secrets[f"{NAME}-keys"]


@pytest.mark.parametrize("kind", ["ClusterIP", "NodePort", "LoadBalancer"])
def test_the_port_stays_in_the_cluster_under_one_name(kind):
    services = by_name(render_all(f"service.type={kind}"), "Service")
    secure = services.pop(f"{NAME}-secure")["spec"]
    assert "type" not in secure and secure["selector"] == services[NAME]["spec"]["selector"]
    assert "8443" not in str(services)
    ports = {port["name"]: port["containerPort"] for port in proxy_of(render())["ports"]}
    assert [(port["port"], ports[port["targetPort"]]) for port in secure["ports"]] == [(8443, 8443)]


def test_the_port_is_open_to_the_same_peers():
    (rule,) = render(POLICY)["NetworkPolicy"]["spec"]["ingress"]
    assert [port["port"] for port in rule["ports"]] == [8080, 8443]


@pytest.mark.parametrize("assignments", [LEAST, ["tls.secretName=s"], [extra_env("TLS_CERT_FILE")]], ids=str)
def test_a_signer_or_tls_of_ones_own_leaves_it_all_out(assignments):
    text = json.dumps(render_all(*assignments, POLICY, "prometheusRule.enabled=true"))
    assert not [word for word in ("8443", "CA_STORE", f"{NAME}-ca", "CAStoreUnread") if word in text]
    assert "ca.pem" not in notes(assignments)


def test_the_binary_serves_the_rendered_names_and_the_alerts_metrics(platform):
    manifests = render("prometheusRule.enabled=true", f"fullnameOverride={'a' * 63}")
    names = settings_of(manifests)["SECURE_NAMES"]
    platform.start_secure(service(allow("a/b")),
                          settings={"SECURE_NAMES": names, "PROBE_ADDR": "127.0.0.1:0"})
    for suffix in "", ".cluster.local":
        platform.secure.host = f"{'a' * 56}-secure.api-keys.svc{suffix}"
        assert platform.secure.get("/.well-known/jwks.json").status == 200
    assert platform.issuer.probe("/ca.pem").body == platform.ca_file.read_bytes()
    metrics = platform.issuer.probe("/metrics").text
    assert "\ntoken_issuer_ca_store_read_timestamp_seconds " in metrics
    assert '\ntoken_issuer_dependency_expiry_timestamp_seconds{kind="ca",name="certificate"} ' in metrics


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca")).file.read_text()


@pytest.fixture
def library(tmp_path):
    """Renders the keyless example with these values of the library."""
    def options_for(**values):
        file = replace_file(tmp_path / "values.json", json.dumps({"tokenIssuer": values}))
        return {"chart": EXAMPLE, "options": [f"--values={EXAMPLE}/keyless-values.yaml", f"--values={file}"]}
    return options_for


def mounted_ca(manifests):
    """What the kubelet would put into OAUTH_CA_FILE."""
    directory, _, name = settings_of(manifests)["OAUTH_CA_FILE"].rpartition("/")
    (mount,) = (each for each in proxy_of(manifests)["volumeMounts"] if each["mountPath"] == directory)
    (volume,) = (each for each in pod_of(manifests)["spec"]["volumes"] if each["name"] == mount["name"])
    (item,) = (each for each in volume["downwardAPI"]["items"] if each["path"] == name)
    return pod_of(manifests)["metadata"]["annotations"][item["fieldRef"]["fieldPath"].split("'")[1]]


@pytest.mark.parametrize("paste", [
    str, str.strip, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.replace("\n", " "),
    lambda text: "subject=CN = ca\n  " + text.replace("\n", " \n  "),
], ids=["as it is", "no final newline", "from Windows", "folded", "indented"])
def test_a_pasted_ca_reaches_the_sidecar_as_it_was_made(library, pem, paste):
    assert mounted_ca(render(**library(issuer={"ca": paste(pem * 2)}))) == pem * 2


def test_the_issuers_notes_give_the_librarys_values(library, pem):
    values = yaml.safe_load(notes([]).split("gets its tokens here:")[1])["issuer"]
    settings = settings_of(render(**library(issuer={**values, "ca": pem}, forwards=[FORWARD])))
    assert settings["ISSUER_URL"] == f"https://{HOST}:8443" and "OAUTH_ALLOW_HTTP" not in settings


@pytest.mark.parametrize("url, port", [
    ("https://a.b.svc", ":8443"), ("https://a.b.svc.cluster.local", ":8443"), ("https://a.b.svc:443", ""),
    ("https://a.example", ""),
])
def test_a_service_defaults_to_the_secure_port(library, pem, url, port):
    assert settings_of(render(**library(issuer={"url": url, "ca": pem})))["ISSUER_URL"] == url + port


@pytest.mark.parametrize("url", ["http://127.0.0.1:8080", "http://LocalHost/", "http://[::1]:8080"])
def test_loopback_needs_no_leave(library, url):
    assert settings_of(render(**library(issuer={"url": url})))["ISSUER_URL"] == url


def test_a_missing_ca_is_warned_of(library, pem):
    assert "WARNING: no public CA" in helm_template([], **library()).stdout
    assert "WARNING" not in helm_template([], **library(issuer={"ca": pem})).stdout


def test_each_mistake_says_what_to_set(library, pem):
    key = pem.replace("CERTIFICATE", "EC PRIVATE KEY")
    for values, fix in [
        *(({"issuer": {"ca": text}}, "whole PEM certificates") for text in
          ["ca.pem", base64.b64encode(pem.encode()).decode(), pem + pem[:100]]),
        ({"issuer": {"ca": pem + key}}, "has a private key"),
        ({"issuer": {"ca": pem, "caSecretName": "a"}}, "clear issuer.ca or"),
        ({"issuer": {"ca": pem, "url": "http://a.b.svc", "allowHttp": True}}, "use an https URL"),
        *(({"issuer": {"url": url}}, "set issuer.allowHttp=true") for url in
          ["http://a.b.svc:8080", "http://127.0.0.1.example", "http://localhost.example"]),
        ({"issuer": {"url": "https://a.test"}, "forwards": [FORWARD]}, "forwards[0] knows its guard"),
    ]:
        assert fix in helm_template([], **library(**values)).stderr, values


EXPIRY = "dependency_expiry_timestamp_seconds"
LISTENER, OF_GUARD = 'kind="ca",name="certificate"', 'kind="certificate",name="certificate"'
SOON = 8 * 3600 + 600


@pytest.mark.parametrize("of_guard, inputs, alert, first", [
    (False, {("ca_store_read_timestamp_seconds", ""): "0+60x30", (EXPIRY, LISTENER): "45000x30",
             (EXPIRY, 'kind="ca",name="ca"'): "3600x30"}, None, None),
    (False, {("ca_store_read_timestamp_seconds", ""): "0x30"}, "TokenIssuerCAStoreUnread", 11),
    (False, {(EXPIRY, LISTENER): f"{SOON}x30"}, "TokenIssuerCertificateExpiring", 12),
    (True, {(EXPIRY, OF_GUARD): "45000x30"}, None, None),
    (True, {(EXPIRY, OF_GUARD): f"{SOON}x30", ("dependency_lifetime_seconds", OF_GUARD): "86400x30"},
     "TokenIssuerCertificateExpiring", 12),
])
def test_alerts_of_the_ca_fire_on_time(library, pem, tmp_path, of_guard, inputs, alert, first):
    manifests = render("monitoring=true", **library(issuer={"ca": pem}, guard=GUARD)) if of_guard \
        else render("prometheusRule.enabled=true")
    job = "api-keys/test" if of_guard else NAME
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
    checks = [{"expr": 'max by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minute}m",
               "exp_samples": firing if alert and minute >= first else []} for minute in range(30)]
    series = [{"series": f'token_issuer_{name}{{job="{job}",namespace="api-keys",{labels}}}', "values": each}
              for (name, labels), each in {("ready", ""): "1x30", **inputs}.items()]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(manifests["PrometheusRule"]["spec"]))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}))
    subprocess.run([require_program("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)
    assert not alert or f"### {alert}\n" in (ROOT / "docs/operations.md").read_text()
