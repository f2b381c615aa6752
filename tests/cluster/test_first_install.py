"""From nothing to a call through a gate, by the steps at the top of the manual."""

import subprocess

import yaml

from harness.charts import EXAMPLE
from harness.gateways import printed
from harness.manual import printed_in_manual
from kube import IMAGE, TOOLS, eventually

# Not the manual's name, since no default may depend on it.
NAME = "auth"
SERVICE = f"{NAME}-token-issuer-proxy"
BACKEND = 'server { listen 127.0.0.1:9000; return 200 "$http_x_auth_subject $http_x_auth_scopes"; }'


def test_three_commands_take_a_pod_through_a_gate(namespace, new_namespace, tmp_path):
    shop = new_namespace()
    # With no registry here, the test pod needs an image too.
    notes = namespace.release("install", {"image": IMAGE, "tests": {"image": TOOLS}}, "--wait", name=NAME)
    assert "got a token" in namespace.helm("test", NAME, "--logs")
    assert namespace.follow_notes(notes, tmp_path)["owner_id"].endswith(f":{SERVICE}-test")
    sidecar = yaml.safe_load(notes.split("gets its tokens here:")[1])
    assert list(sidecar["issuer"]) == ["url"]

    (site,) = printed("nginx")
    site = site.replace("127.0.0.1:8080", f"{SERVICE}.{namespace.name}.svc.cluster.local:8080")
    shop.nginx("reports", site.replace("127.0.0.1:8000", "8080") + BACKEND)
    shop.start_caller()

    def status():
        return shop.curl("--output", "/dev/null", "--write-out", "%{http_code}", "http://reports:8080/")

    callers = printed_in_manual("Admit a service account")[0].replace("shop/", f"{shop.name}/")
    namespace.release("upgrade", yaml.safe_load(callers), "--reuse-values", name=NAME)
    # The manual's wait for the kubelet, which is a few seconds here.
    namespace.wait_for_log("file reloaded")
    shop.release("install", {"image": TOOLS, "tokenIssuer": {"image": IMAGE, **sidecar}},
                 f"--values={EXAMPLE}/keyless-values.yaml", "--wait", name="example", chart=EXAMPLE)

    def answers():
        return shop.kubectl("logs", "deployment/example", "--container=application").splitlines()
    eventually(lambda: len(answers()) >= 3, "three calls")
    assert set(answers()) == {"HTTP 200"}
    assert shop.kubectl("exec", "deployment/example", "--container=application", "--", "curl", "-sS",
                        "-H", "@/run/token-issuer/header", "http://reports:8080/") == \
        f"system:serviceaccount:{shop.name}:default read"
    assert status() == "401"
    assert namespace.restarts() == [0, 0] and shop.restarts("app=example") == [0, 0, 0]

    namespace.kubectl("delete", "service", SERVICE)
    namespace.stand_in(SERVICE, {"/v1/admin/keys": "{}"})
    failed = subprocess.run(["helm", "--namespace", namespace.name, "test", NAME], capture_output=True)
    assert failed.returncode
    assert "no token" in namespace.kubectl("logs", f"{SERVICE}-test")
