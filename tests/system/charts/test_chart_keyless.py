"""The sidecar chart with an issuer, token files and waitFor. tests/cluster runs the result."""

import json
import re
import subprocess
from urllib.parse import parse_qsl

import pytest
import yaml

from harness.charts import (CLUSTER, EXAMPLE, KEY, LEAST, METADATA, RULE, helm_template, notes, pod_of,
                            proxy_of, render, settings_of, sidecar, with_released_defaults)
from harness.support import ROOT, require_program

# Takes the example back to the library's defaults.
BARE = ["metadata.url=", "signer.key.secretName=", "holdApplication=null"]
URL = "issuer.url=https://sts.test"
PLAIN = "issuer.url=http://sts.auth.svc:8080", "issuer.allowHttp=true"
FILE = "tokenFiles[0].name=token"
SERVER = "issuer.tokenUrl=https://login.test/oauth2/token"
SECRET = "issuer.grant=client-credentials", "issuer.clientId=shop", "issuer.clientSecretName=client"
KEYLESS = [f"--values={EXAMPLE}/keyless-values.yaml"]


def volumes_of(manifests):
    return {volume["name"]: volume for volume in pod_of(manifests)["spec"]["volumes"]}


def identity_of(manifests):
    return volumes_of(manifests)["token-issuer-identity"]["projected"]["sources"][0]["serviceAccountToken"]


def test_the_url_is_enough():
    manifests = sidecar(*BARE, *PLAIN)
    assert settings_of(manifests).items() >= {
        "ISSUER_URL": "http://sts.auth.svc:8080", "OAUTH_ALLOW_HTTP": "true",
        "OAUTH_IDENTITY_FILE": "/run/token-issuer-identity/token", "LISTEN_ADDR": "127.0.0.1:8180",
    }.items()
    assert "TOKEN_ISSUER" not in settings_of(manifests)
    assert volumes_of(manifests).keys() == {"token-issuer-identity"}
    assert identity_of(manifests) == {"path": "token", "audience": "token-issuer", "expirationSeconds": 3600}


@pytest.mark.parametrize("assignments, audience", [
    (["issuer.url=http://STS.auth.svc.cluster.local.:8080/", "issuer.allowHttp=true"], "token-issuer"),
    (["issuer.url=https://sts.example"], "token-issuer"), ([URL, "issuer.audience=other"], "other"),
    (["issuer.url=http://sts:8080", "issuer.allowHttp=true"], "token-issuer"),
])
def test_audience(assignments, audience):
    manifests = sidecar(*BARE, *assignments)
    assert identity_of(manifests)["audience"] == audience


@pytest.mark.parametrize("more", [[], ["fullnameOverride=token-issuer"], ["callers.kubernetes.audience=a"]])
def test_the_issuers_notes_give_values_that_it_admits(more):
    assignments = [METADATA, KEY, CLUSTER, RULE, *more]
    values = yaml.safe_load(notes(assignments).split("gets its tokens here:")[1])["issuer"]
    manifests = sidecar(*BARE, *(f"issuer.{name}={value}" for name, value in values.items()))
    (issuer,) = json.loads(render(*assignments)["ConfigMap"]["data"]["trust.json"])["issuers"]
    assert [identity_of(manifests)["audience"]] == issuer["audiences"]


@pytest.mark.parametrize("assignments, held", [
    ([], False), ([FILE], True), ([FILE, "holdApplication=false"], False), (["holdApplication=true"], True),
])
def test_a_file_holds_the_application_unless_told_otherwise(assignments, held):
    containers = pod_of(sidecar(*BARE, URL, *assignments))["spec"]["initContainers"]
    assert [each.get("args") for each in containers[1:]] == [["probe", "--wait"]] * held


def test_only_the_sidecar_can_write_the_files():
    manifests = sidecar(FILE)
    mount = {"name": "token-issuer", "mountPath": "/run/token-issuer"}
    assert volumes_of(manifests)["token-issuer"]["emptyDir"]["medium"] == "Memory"
    assert pod_of(manifests)["spec"]["containers"][0]["volumeMounts"] == [{**mount, "readOnly": True}]
    assert [each for each in proxy_of(manifests)["volumeMounts"] if not each["readOnly"]] == \
        [{**mount, "readOnly": False}]


def test_any_oauth_server():
    manifests = sidecar(*BARE, SERVER, *SECRET, "issuer.caSecretName=ca",
                        "issuer.params.resource=https://a.test/?b=c&d e", "issuer.params.x=$(HOME)")
    settings = settings_of(manifests)
    assert parse_qsl(settings["OAUTH_PARAMS"]) == [("resource", "https://a.test/?b=c&d e"), ("x", "$(HOME)")]
    assert "$" not in settings.pop("OAUTH_PARAMS")
    assert {name: value for name, value in settings.items() if name.startswith("OAUTH")} == {
        "OAUTH_TOKEN_URL": "https://login.test/oauth2/token", "OAUTH_GRANT": "client-credentials",
        "OAUTH_CLIENT_ID": "shop", "OAUTH_CLIENT_SECRET_FILE": "/run/token-issuer-client/client-secret",
        "OAUTH_CA_FILE": "/run/token-issuer-ca/ca.crt",
    }
    assert {name: volume["secret"]["secretName"] for name, volume in volumes_of(manifests).items()} == \
        {"token-issuer-client": "client", "token-issuer-ca": "ca"}


def test_the_binary_writes_the_rendered_files_and_serves_the_alerts_metrics(launch, key_file, tmp_path):
    manifests = render("monitoring=true", "serviceUrl=http://api", *(f"tokenIssuer.{each}" for each in [
        "metadata.url=", "token.audiences={api}", "token.scopes={read,write}", "token.issuer=https://a.test",
        "serveTokens=false", FILE, "tokenFiles[0].format=header", "tokenFiles[0].mode=0640",
        "tokenFiles[0].scopes={read}"]), chart=EXAMPLE)
    settings = settings_of(manifests)
    assert settings["LISTEN_ADDR"] == "none"
    files = settings["TOKEN_FILES"].replace("/run/token-issuer", str(tmp_path))
    proxy = launch(**{**settings, "LISTEN_ADDR": "127.0.0.1:0", "PROBE_ADDR": "127.0.0.1:0",
                      "SIGNING_KEY_FILE": key_file, "TOKEN_FILES": files}).ready()
    file = tmp_path / "token"
    assert file.read_text().startswith("Authorization: Bearer ey") and file.stat().st_mode & 0o777 == 0o640
    served = set(re.findall(r'^(token_issuer_\w+){.*kind="file"', proxy.probe("/metrics").text, re.MULTILINE))
    # tests/system/monitoring checks the metrics of guards and forwards.
    assert set(re.findall(r"token_issuer_(?!guard|forward)\w+", str(manifests["PrometheusRule"]))) <= served


def test_both_charts_take_wait_for():
    entries = "http://api/health,tcp://db:5432"
    for manifests in render(*LEAST, f"waitFor={{{entries}}}"), sidecar(f"waitFor={{{entries}}}"):
        assert settings_of(manifests)["WAIT_FOR"] == entries


def test_a_release_can_go_keyless_with_reused_values(tmp_path):
    reused = with_released_defaults(EXAMPLE, tmp_path)
    kept = ["image=a", "tokenIssuer.securityContext.runAsUser=1000",
            "tokenIssuer.securityContext.runAsGroup=1000"]
    assert render(*kept, chart=reused, options=KEYLESS) == render(*kept, chart=EXAMPLE, options=KEYLESS)


@pytest.mark.parametrize("assignments, fix", [
    ([], "Set issuer.url"),
    ([KEY, METADATA, "issuer.clientId=a"], "issuer.clientId belongs"),
    ([URL, SERVER], "clear issuer.url or issuer.tokenUrl"),
    ([f"{URL}/token/exchange"], "remove the path"),
    ([URL, KEY], "clear the values under signer"),
    ([URL, "vault.address=https://vault"], "clear the values under vault"),
    ([URL, "token.ttl=5m"], "clear token.ttl"),
    ([URL, "token.issuer=https://a.test"], "clear token.issuer"),
    ([URL, "metadata.select=a"], "clear metadata.select"),
    ([*PLAIN, "issuer.caSecretName=ca"], "use an https URL"),
    (["issuer.url=https://a.test", "issuer.allowHttp=true"], "clear issuer.allowHttp"),
    (["issuer.url=http://sts.auth.svc.example"], "set issuer.allowHttp=true"),
    (["issuer.url=http://a.test/sts.auth.svc"], "set issuer.allowHttp=true"),
    (["issuer.url=http://sts.auth.svc:80@a.test"], "url"),
    ([SERVER], "Set issuer.audience"),
    ([SERVER, *SECRET, "issuer.audience=a"], "clear issuer.audience"),
    ([URL, "issuer.clientSecretName=s"], "set issuer.clientId"),
    ([URL, "serveTokens=false"], "set tokenFiles"),
    ([KEY, METADATA, FILE, "serveTokens=false"], "set token.issuer"),
    ([URL, FILE, "tokenFiles[1].name=token"], "rename one"),
    ([URL, "tokenFiles[0].name=../token"], "name"),
    ([URL, FILE, "tokenFiles[0].mode=640"], "mode"),
    ([URL, "waitFor={db:5432}"], "waitFor"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_keyless_refusal_says_what_to_set(assignments, fix):
    result = helm_template([f"tokenIssuer.{each}" for each in [*BARE, *assignments]], EXAMPLE)
    assert result.returncode != 0
    assert fix in result.stderr.partition("Error:")[2]


def test_a_port_with_no_listener_is_named():
    assignments = ["tokenIssuer.serveTokens=false", "tokenIssuer.port=9000"]
    assert "WARNING: port has no effect" in helm_template(assignments, EXAMPLE, options=KEYLESS).stdout


@pytest.fixture(scope="module")
def monitored():
    return render("monitoring=true", chart=EXAMPLE, options=KEYLESS)


def test_pod_monitor_finds_the_probe_port(monitored):
    monitor = monitored["PodMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"] == pod_of(monitored)["metadata"]["labels"]
    ports = {port["name"]: port["containerPort"] for port in proxy_of(monitored)["ports"]}
    assert f":{ports[monitor['podMetricsEndpoints'][0]['port']]}" == settings_of(monitored)["PROBE_ADDR"]
    for rule in monitored["PrometheusRule"]["spec"]["groups"][0]["rules"]:
        assert f"### {rule['alert']}\n" in (ROOT / "docs/operations.md").read_text()


def token(lifetime, expiries, job="api-keys/test"):
    """One sample a minute, in promtool's notation."""
    return {f'expiry_timestamp_seconds{{job="{job}"}}': expiries,
            f'lifetime_seconds{{job="{job}"}}': f"{lifetime}x90"}


@pytest.mark.parametrize("inputs, alert, first", [
    (token(3600, "3600x90"), "TokenIssuerTokenExpiring", 42),
    ({'ready{job="api-keys/test"}': "0x90"}, "TokenIssuerDependencyUnready", 5),
    (token(3600, "3600x35 5760x29 7560x24"), None, None),
    (token(30, "16+60x90"), None, None),
    (token(3600, "3600x90", job="other"), None, None),
], ids=["not renewed", "never written", "renewed a little late", "short", "another release"])
def test_sidecar_alerts_fire_on_time(monitored, tmp_path, inputs, alert, first):
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
    checks = [{"expr": 'max by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minute}m",
               "exp_samples": firing if alert and minute >= first else []} for minute in range(90)]
    series = [{"series": f"token_issuer_dependency_{name}", "values": each} for name, each in inputs.items()]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(monitored["PrometheusRule"]["spec"]))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}))
    subprocess.run([require_program("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)
