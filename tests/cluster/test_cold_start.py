"""A dependency that is late costs no restart, and one that is wrong is reported."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.nvcf import NVCF_ID
from harness.support import ROOT
from kube import (BUDGET, DELAY, IMAGE, METADATA_URL, PATIENCE, RELEASE, TOOLS, containers, eventually,
                  ready_since)

EXAMPLE = {"name": "example", "chart": ROOT / "charts/sidecar-example"}
APPLICATION = "app=example"

VAULT_SETUP = f"""
export VAULT_ADDR=http://127.0.0.1:8200
vault secrets enable transit
vault write transit/keys/admin-tokens type=ecdsa-p256
vault policy write sign - <<END
path "transit/sign/admin-tokens" {{ capabilities = ["update"] }}
path "transit/keys/admin-tokens" {{ capabilities = ["read"] }}
END
vault auth enable kubernetes
vault write auth/kubernetes/config kubernetes_host=https://kubernetes.default.svc
vault write auth/kubernetes/role/{RELEASE} audience=vault token_policies=sign \\
    bound_service_account_names={RELEASE} bound_service_account_namespaces="$0"
"""


@pytest.fixture
def vault_account(namespace):
    """May have the API server review the tokens that Vault is shown."""
    namespace.apply("ServiceAccount", "vault")
    namespace.kubectl("create", "clusterrolebinding", namespace.name, "--clusterrole=system:auth-delegator",
                      f"--serviceaccount={namespace.name}:vault")
    yield "vault"
    namespace.kubectl("delete", "clusterrolebinding", namespace.name)


def install_before_metadata(namespace, values, selector, count, **release):
    """For half of the delay the name does not resolve, and for the rest its Service has no pod."""
    with ThreadPoolExecutor() as pool:
        install = pool.submit(namespace.release, "install", values, "--wait", **release)
        namespace.wait_running(selector, count)
        time.sleep(DELAY / 2)
        namespace.expose("api-keys")
        time.sleep(DELAY / 2)
        assert not install.done()
        assert not any(map(ready_since, namespace.pods(selector)))
        metadata_ready = namespace.start_metadata()
        install.result()
    lags = [ready_since(pod) - metadata_ready for pod in namespace.pods(selector)]
    print(f"metadata {DELAY} s late: ready {lags} s after it, restarts {namespace.restarts(selector)}")
    assert max(lags) <= BUDGET


@pytest.mark.long
def test_deployment_waits_for_late_metadata(namespace, values):
    install_before_metadata(namespace, values, f"app.kubernetes.io/name={RELEASE}", 2)
    assert namespace.restarts() == [0, 0]
    namespace.start_caller()
    assert namespace.verified_token()["aud"] == [NVCF_ID]


@pytest.mark.long
def test_sidecar_holds_the_application_and_outlasts_it(namespace, signing_key):
    install_before_metadata(namespace, {"image": TOOLS, "tokenIssuer": {"image": IMAGE}}, APPLICATION, 1,
                            **EXAMPLE)
    assert namespace.restarts(APPLICATION) == [0, 0, 0]

    follow = ["kubectl", "--namespace", namespace.name, "logs", "deployment/example", "--follow"]
    with subprocess.Popen(follow, stdout=subprocess.PIPE, text=True) as log:
        first_line = log.stdout.readline()
        namespace.helm("uninstall", "example")
        assert first_line == "starting: HTTP 200\n"
        assert log.communicate(timeout=PATIENCE)[0] == "draining: HTTP 200\n"


def test_unready_sidecar_leaves_the_application_ready_unless_asked(namespace, signing_key):
    sidecar = {"image": IMAGE, "holdApplication": False}
    namespace.release("install", {"image": TOOLS, "tokenIssuer": sidecar}, "--wait", **EXAMPLE)
    assert eventually(lambda: namespace.kubectl("logs", "deployment/example"), "a request") == \
        "starting: HTTP 503\n"

    namespace.release("install", {"image": TOOLS, "tokenIssuer": {**sidecar, "gateReadiness": True}},
                      **{**EXAMPLE, "name": "gated"})
    eventually(lambda: any(each["name"] == "application" and each["ready"]
                           for pod in namespace.pods("app=gated") for each in containers(pod)),
               "the application")
    assert not ready_since(namespace.pods("app=gated")[0])
    namespace.start_metadata()
    eventually(lambda: ready_since(namespace.pods("app=gated")[0]), "readiness")


@pytest.mark.long
def test_transit_with_no_agent_waits_for_vault_and_metadata(namespace, values, vault_account):
    with ThreadPoolExecutor() as pool:
        install = pool.submit(namespace.release, "install", {
            **values, "signer": {"transit": {"key": "admin-tokens"}},
            "vault": {"address": "http://vault:8200", "audience": "vault", "login": {"role": RELEASE}},
        }, "--wait")
        namespace.wait_running()
        time.sleep(DELAY)
        namespace.start_metadata()

        # Vault answers before it is set up, as on a fresh install.
        namespace.expose("vault", 8200)
        namespace.start("vault", ["vault", "server", "-dev", "-dev-listen-address=:8200"],
                        account=vault_account, env=[{"name": "HOME", "value": "/tmp"}],
                        readinessProbe={"httpGet": {"path": "/v1/sys/health", "port": 8200},
                                        "periodSeconds": 1})
        assert not install.done()
        namespace.kubectl("exec", "vault", "--", "sh", "-ec", VAULT_SETUP, namespace.name)
        install.result()
    assert namespace.restarts() == [0, 0]
    namespace.start_caller()
    assert namespace.verified_token()["aud"] == [NVCF_ID]


def test_wrong_metadata_url_is_the_termination_message(namespace, values):
    namespace.start_metadata()
    wrong = METADATA_URL.replace("services", "servcies")
    namespace.release("install", {**values, "metadata": {"url": wrong}, "replicaCount": 1})

    def terminations():
        return [each["lastState"]["terminated"] for pod in namespace.pods() for each in containers(pod)
                if "terminated" in each["lastState"]]
    ended = eventually(terminations, "the container to exit")[0]
    cause = ended["message"].splitlines()[-1]
    print(cause)
    assert ended["exitCode"] == 1
    assert json.loads(cause)["level"] == "ERROR"
    assert "404" in cause and "servcies" in cause
    assert "servcies" in namespace.kubectl("describe", "pods").split("Message:", 1)[1].split("Exit Code:")[0]
