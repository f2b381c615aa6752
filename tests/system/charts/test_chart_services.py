"""Services in the issuer's chart, and a guard and forwards in the library."""

import json
import subprocess

import pytest

from harness.charts import (CHART, EXAMPLE, HELMS, KEY, METADATA, PLUGIN, VAULT, extra_env, helm_template,
                            pod_of, proxy_of, render, settings_of, with_released_defaults)
from harness.proxy import BINARY
from harness.services import allow, subject_of

SERVICE = {"name": "finance/reports", "allow": [allow("shop/web", "GET /reports/*")]}
SERVICES = [f"--set-json=callers.services={json.dumps([SERVICE])}"]

# The example's own application needs a file to call with.
KEYLESS = ["metadata.url=", "signer.key.secretName=", "issuer.url=https://sts.test", "issuer.caSecretName=ca",
           "tokenFiles[0].name=header,tokenIssuer.tokenFiles[0].format=header"]
GUARD = ["guard.service=finance/reports", "guard.port=8080"]
FORWARD = ["forwards[0].port=9001", "forwards[0].url=https://api.test"]


def values(*assignments):
    return ["serviceUrl=http://reports:8080/", *(f"tokenIssuer.{each}" for each in (*KEYLESS, *assignments))]


def library(*assignments, chart=EXAMPLE, **arguments):
    return render(*values(*assignments), chart=chart, **arguments)


def trust_of(*assignments, **arguments):
    return json.loads(render(*assignments, options=SERVICES, **arguments)["ConfigMap"]["data"]["trust.json"])


@pytest.mark.parametrize("helm", HELMS)
@pytest.mark.parametrize("prefix", ["", "k8s:"])
def test_a_service_is_enough_and_its_namespace_may_guard_it(helm, prefix, tmp_path):
    trust = trust_of(f"callers.kubernetes.subjectPrefix={prefix}", "tests.enabled=false", helm=helm)
    assert trust["services"] == [{**SERVICE, "guards": [prefix + subject_of("finance/*")]}]
    assert trust["issuers"][0]["for_services"] == {"sub": subject_of("*")}
    (tmp_path / "trust.json").write_text(json.dumps(trust))
    subprocess.run([BINARY, "test", tmp_path / "trust.json"], check=True, env={})


def test_guards_and_conditions_that_are_given_are_kept():
    trust = trust_of("callers.services[0].guards={one}", "callers.kubernetes.forServices.sub=one", METADATA,
                     KEY, "callers.kubernetes.enabled=true")
    assert (trust["services"][0]["guards"], trust["issuers"][0]["for_services"]) == (["one"], {"sub": "one"})


def test_without_services_nobody_is_let_in_for_them():
    assert "for_services" not in render()["ConfigMap"]["data"]["trust.json"]


@pytest.mark.parametrize("assignments, message", [
    ([*PLUGIN, VAULT, "vault.login.role=r"], "clear callers.services, or use another signer"),
    ([METADATA, KEY], "Nobody could guard the service finance/reports"),
    (["tls.secretName=tls", "tls.clientCASecretName=ca"], "A guard has no client certificate"),
    (["callers.services[0].alow=1"], "alow"),
])
def test_services_that_cannot_work_stop_the_render(assignments, message):
    assert message in helm_template(assignments, CHART, options=SERVICES).stderr


@pytest.mark.parametrize("helm", HELMS)
@pytest.mark.parametrize("addresses", ["127.0.0.2", "fd00::7", "127.0.0.2,fd00::7"])
def test_the_proxy_accepts_what_the_kubelet_makes_of_the_settings(helm, addresses, platform, tmp_path):
    manifests = library(*GUARD, "guard.host=localhost", "guard.log=all", *FORWARD, "forwards[1].port=9002",
                        "forwards[1].url=http://m.ops.svc:80", "forwards[1].service=ops/m",
                        "forwards[1].allowHttp=true", helm=helm)
    names = [entry["name"] for entry in proxy_of(manifests)["env"]]
    source = proxy_of(manifests)["env"][names.index("GUARD_ADDR") - 1]
    assert source["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIPs"
    settings = {name: value.replace(f"$({source['name']})", addresses).replace("/run/", f"{tmp_path}/")
                for name, value in settings_of(manifests).items() if value}
    assert settings.items() >= {"LISTEN_ADDR": "none", "GUARD_UPSTREAM": "http://localhost:8080",
                                "GUARD_HOST": "localhost", "GUARD_LOG": "all"}.items()
    assert json.loads(settings["FORWARDS"])[1] == {
        "listen": "127.0.0.1:9002", "url": "http://m.ops.svc:80", "service": "ops/m", "allow_http": True}
    result = subprocess.run([BINARY, "check"],
                            env={**settings, "ISSUER_URL": platform.url, "OAUTH_CA_FILE": ""},
                            capture_output=True, text=True)
    assert "[+]settings ok" in result.stdout, result.stderr


def test_only_the_guard_gates_readiness(platform, application, tmp_path):
    assert "readinessProbe" not in proxy_of(library(*FORWARD))
    path = proxy_of(library(*GUARD))["readinessProbe"]["httpGet"]["path"]
    platform.start({**SERVICE, "guards": [subject_of("finance/*")]})
    refused, guarding = (platform.guard(application.url, caller=caller, wait=False,
                                        TOKEN_FILE=tmp_path / caller[0]).process
                         for caller in ("shop/web", "finance/reports"))
    guarding.wait_until(lambda: guarding.probe(path).status == 200, "readiness")
    assert (guarding.probe().status, refused.probe(path).status) == (503, 503)


@pytest.mark.parametrize("assignments, seconds", [
    (FORWARD, 3600), (GUARD, 21600), ([*FORWARD, "forwards[0].service=a/b"], 21600),
    (["tokenFiles[0].audiences={svc://a/b}"], 21600), (["token.audiences={svc://a/b}"], 21600),
])
def test_the_pods_token_lasts_six_hours_where_services_are_used(assignments, seconds):
    (volume,) = (each for each in pod_of(library(*assignments))["spec"]["volumes"] if "projected" in each)
    assert volume["projected"]["sources"][0]["serviceAccountToken"]["expirationSeconds"] == seconds


def test_a_guard_can_be_added_to_stored_values(tmp_path):
    settings = settings_of(library(*GUARD, chart=with_released_defaults(EXAMPLE, tmp_path)))
    assert settings["GUARD_SERVICE"] == "finance/reports"


@pytest.mark.parametrize("assignments, message", [
    (["guard.port=8080"], "Nothing would be guarded"), (["guard.service=a/b"], "Set guard.port"),
    ([*GUARD, "guard.service=reports"], "service"),
    ([*GUARD, "guard.port=8181"], "probePort and guard.port are both 8181"),
    ([*GUARD, *FORWARD, "guard.port=9001"], "guard.port and forwards[0].port are both 9001"),
    ([*GUARD, "issuer.url=", "issuer.tokenUrl=https://a.test/t", "issuer.audience=a"], "set issuer.url"),
    ([*GUARD, extra_env("GUARD_ADDR").replace(",", ",tokenIssuer.")], "already sets GUARD_ADDR"),
    ([*FORWARD, "forwards[0].url=http://api.test"], "set forwards[0].allowHttp=true"),
    ([*FORWARD, "forwards[0].url=https://api.test/v1"], "url"),
    ([*FORWARD, "forwards[0].service=a/b", "forwards[0].scopes={read}"], "clear its scopes"),
])
def test_a_guard_or_forward_that_cannot_work_stops_the_render(assignments, message):
    result = helm_template(values(*assignments), EXAMPLE)
    assert result.returncode != 0 and message in result.stderr
