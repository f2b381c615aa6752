"""The sidecar library's forward and guard, over TLS with the CA that the issuer's chart makes."""

import json

import pytest
import yaml

from harness.charts import EXAMPLE
from kube import IMAGE, RELEASE, TOOLS, eventually, ready_since
from steady import replacing_the_pods

KEYLESS = {"image": IMAGE, "metadata": {"url": ""}, "signer": {"key": {"secretName": ""}},
           "serveTokens": True, "holdApplication": False}


def start_with_sidecar(namespace, name, command, **sidecar):
    """The example chart's pod, with another command."""
    values = {"image": TOOLS, "tokenIssuer": {**KEYLESS, **sidecar}}
    deployment = yaml.safe_load(
        namespace.helm("template", name, EXAMPLE, "--values=-", stdin=json.dumps(values)))
    pod = deployment["spec"]["template"]
    pod["spec"]["containers"][0]["command"] = command
    pod["spec"]["terminationGracePeriodSeconds"] = 1
    namespace.apply("Pod", name, metadata={**pod["metadata"], "name": name}, spec=pod["spec"])
    eventually(lambda: ready_since(namespace.pods(f"app={name}")[0]), f"the pod {name}")


@pytest.mark.long
def test_calls_work_and_the_ca_lasts_through_a_rollback_and_a_reinstall(namespace):
    service = f"{namespace.name}/reports"
    entry = {"serviceAccounts": [f"{namespace.name}/default"], "requests": ["GET /"]}
    values = {"image": IMAGE, "callers": {"services": [{"name": service, "allow": [entry]}]}}

    def start_guard():
        server = ["python3", "-m", "http.server", "--bind=127.0.0.1", "8080"]
        start_with_sidecar(namespace, "reports", server, issuer=issuer,
                           guard={"service": service, "port": 8080})

    def status(url):
        return namespace.kubectl("exec", "caller", "--container=application", "--", "sh", "-c",
                                 "curl -s -m 10 -o /dev/null -w %{http_code} $0 || :", url)

    def assert_calls_work():
        eventually(lambda: status("http://127.0.0.1:9001/") == "200", "a call through the forward")
        assert status("http://127.0.0.1:9001/etc/") == "403"
        assert status("http://reports:8080/") == "401"

    namespace.release("install", values, "--wait")
    issuer = {"url": f"https://{RELEASE}-secure.{namespace.name}.svc:8443", "ca": namespace.ca()}
    namespace.expose("reports")
    start_guard()
    forward = {"port": 9001, "service": service, "url": f"https://reports.{namespace.name}.svc:8080"}
    start_with_sidecar(namespace, "caller", ["sleep", "infinity"], issuer=issuer, forwards=[forward])
    assert_calls_work()

    # The first revision was rendered before there was a CA.
    with replacing_the_pods(namespace):
        namespace.release("upgrade", {**values, "logLevel": "info"}, "--wait")
    with replacing_the_pods(namespace):
        namespace.helm("rollback", RELEASE, "1", "--wait")
    assert namespace.ca() == issuer["ca"]
    assert_calls_work()

    with replacing_the_pods(namespace):
        namespace.helm("uninstall", RELEASE)
    assert_calls_work()
    namespace.release("install", values, "--wait")
    assert namespace.ca() == issuer["ca"]

    # A new guard needs a new certificate, which the old caller must accept.
    namespace.kubectl("delete", "pod/reports")
    start_guard()
    assert_calls_work()
    assert namespace.restarts() == [0, 0] and namespace.restarts("app=caller") == [0, 0]
