"""A namespace of a real cluster, driven by kubectl and helm as an operator would."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest

from harness.nvcf import LEDGER, NVCF, NVCT, listing
from harness.proxy import JWKS_ROUTE, KEYS_ROUTE, verify
from harness.support import ROOT, wait_for

DELAY = int(os.environ.get("E2E_DELAY", 143))
BUDGET = 15
PATIENCE = 180
# Those that the report of a failed test describes.
NAMESPACES = pytest.StashKey()

CHART = ROOT / "charts/token-issuer-proxy"
IMAGE = {"repository": "localhost/token-issuer-proxy", "tag": "e2e", "pullPolicy": "Never"}
TOOLS = "localhost/token-issuer-tools:e2e"
RELEASE = "token-issuer-proxy"
PROXIES = f"app.kubernetes.io/name={RELEASE}"
METADATA_URL = "http://api-keys:8080/v1/services"

IDENTITY = {"identity": {"projected": {"sources": [
    {"serviceAccountToken": {"path": "token", "audience": "token-issuer"}},
]}}}

RESTRICTED = {
    "runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}

NGINX = """
daemon off; master_process off; pid /tmp/pid; events {}
http {
  access_log off;
  client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp;
  uwsgi_temp_path /tmp; scgi_temp_path /tmp;
  %s
}
"""


def run(*command, stdin=None, cwd=None):
    result = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True,
                            cwd=cwd, timeout=DELAY + 2 * PATIENCE)
    assert result.returncode == 0, f"{command[:6]}\n{result.stdout}{result.stderr}"
    return result.stdout


def force_flags():
    """Helm 4 renamed `helm upgrade --force`."""
    is_helm_3 = run("helm", "version", "--short").startswith("v3")
    return ["--force"] if is_helm_3 else ["--force-replace", "--server-side=false"]


def with_our_image(commands):
    return re.sub(r"^IMAGE=.*", f"IMAGE={IMAGE['repository']}", commands)


@contextlib.contextmanager
def api_server_stopped():
    pid = int(Path(os.environ["CLUSTER_DIR"], "run/kube-apiserver.pid").read_text())
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def eventually(condition, what):
    """Like wait_for, at a pace that suits a condition that starts a program."""
    return wait_for(lambda: condition() or time.sleep(1), what, PATIENCE)


def containers(pod):
    return pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])


def ready_since(pod):
    """When the kubelet found the pod ready, to the second, or None."""
    for condition in pod["status"].get("conditions", []):
        if condition["type"] == "Ready" and condition["status"] == "True":
            return datetime.strptime(condition["lastTransitionTime"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
    return None


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


def keys_of(jwks):
    return {key["kid"]: key for key in json.loads(jwks)["keys"]}


class Namespace:
    """Enforces the Pod Security level "restricted" on everything in it."""

    def __init__(self, name):
        self.name = name
        self.url = f"http://{RELEASE}.{name}.svc:8080"
        run("kubectl", "create", "namespace", name)
        run("kubectl", "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        eventually(lambda: self.kubectl("get", "serviceaccount", "--output=name"), "the default account")

    def close(self):
        run("kubectl", "delete", "namespace", self.name, "--wait=false")

    def kubectl(self, *arguments, stdin=None):
        return run("kubectl", "--namespace", self.name, *arguments, stdin=stdin)

    def helm(self, *arguments, stdin=None):
        return run("helm", "--namespace", self.name, *arguments, stdin=stdin)

    def release(self, verb, values, *options, name=RELEASE, chart=CHART):
        """`helm install` or `helm upgrade`; returns what it prints."""
        return self.helm(verb, name, chart, *options, "--values=-", f"--timeout={DELAY + PATIENCE}s",
                         stdin=json.dumps(values))

    def apply(self, kind, name, labels=None, **fields):
        metadata = {"name": name, "labels": labels or {}}
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}
        self.kubectl("apply", "--filename=-", stdin=json.dumps(manifest))

    def secret(self, name, files):
        self.apply("Secret", name, stringData={file: content.decode() for file, content in files.items()})

    def pods(self, selector=PROXIES):
        return json.loads(self.kubectl("get", "pods", "--selector", selector, "--output=json"))["items"]

    def restarts(self, selector=PROXIES):
        """One count for each container. `helm install --wait` succeeds whatever they are."""
        return [container["restartCount"] for pod in self.pods(selector) for container in containers(pod)]

    def wait_running(self, selector=PROXIES, count=2):
        def running():
            return sum(any("running" in each["state"] for each in containers(pod))
                       for pod in self.pods(selector))
        eventually(lambda: running() == count, f"{count} pods of {selector}")

    def start(self, name, command, volumes=None, account="default", **container):
        """Runs a pod of the tools image, with each volume at /NAME. Returns when it became ready."""
        volumes = volumes or {}
        self.apply("Pod", name, {"app": name}, spec={
            "serviceAccountName": account, "terminationGracePeriodSeconds": 1,
            "volumes": [{"name": volume, **source} for volume, source in volumes.items()],
            "containers": [{
                "name": name, "image": TOOLS, "imagePullPolicy": "Never", "command": command,
                "volumeMounts": [{"name": volume, "mountPath": f"/{volume}"} for volume in volumes],
                "securityContext": RESTRICTED, **container,
            }],
        })
        return eventually(lambda: ready_since(self.pods(f"app={name}")[0]), f"the pod {name}")

    def expose(self, name, port=8080):
        self.apply("Service", name, spec={"selector": {"app": name}, "ports": [{"port": port}]})

    def stand_in(self, name, replies):
        """A Service that answers each path with a fixed body. Returns when it became ready."""
        locations = "".join(f"location = {path} {{ return 200 '{body}'; }}" for path, body in replies.items())
        return self.nginx(name, "server { listen 8080; default_type application/json; "
                                f"location / {{ return 404; }} {locations} }}")

    def nginx(self, name, servers):
        """A Service for the one of these servers that is on port 8080. Returns when it became ready."""
        self.apply("ConfigMap", name, data={"nginx.conf": NGINX % servers})
        self.expose(name)
        return self.start(name, ["nginx", "-e", "stderr", "-c", "/config/nginx.conf"],
                          {"config": {"configMap": {"name": name}}},
                          readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1})

    def start_metadata(self):
        return self.stand_in("api-keys", {"/v1/services": listing(NVCT, NVCF, LEDGER)})

    def start_caller(self, volumes=None, account="default"):
        self.start("caller", ["sleep", "infinity"], volumes, account)

    def curl(self, *arguments):
        """Retries a refused connection, since a Service follows its pods by up to a second."""
        return self.kubectl("exec", "caller", "--", "curl", "-sS", "--max-time", "10", "--retry", "3",
                            "--retry-connrefused", *arguments)

    def verified_token(self):
        """Asks through the Service with curl, and returns the claims once PyJWT has checked them."""
        reply = json.loads(self.curl("--fail-with-body", "-X", "POST", self.url + KEYS_ROUTE))
        return verify(reply["value"], keys_of(self.curl(self.url + JWKS_ROUTE)), self.url)

    def probe(self, path, name=RELEASE):
        return self.kubectl("exec", f"deployment/{name}", "--", "token-issuer-proxy", "probe", path)

    def ca(self, name=RELEASE):
        return self.probe("/ca.pem", name)

    def wait_for_log(self, text, count=2):
        def replicas():
            return sum(text in self.kubectl("logs", pod) for pod in names(self.pods()))
        eventually(lambda: replicas() >= count, f"{count} replicas to log {text}")

    def follow(self, commands):
        """Runs commands of the manual here, from the root of the checkout."""
        here = "".join(f'{tool}() {{ command {tool} --namespace {self.name} "$@"; }}\n'
                       for tool in ("helm", "kubectl"))
        return run("bash", "-ec", here + commands, cwd=ROOT)

    def follow_notes(self, notes, directory):
        """Runs the commands that `helm install` printed, and returns the reply."""
        commands = notes.split("Get a token:\n\n")[1].split("\n\n")[0]
        # Tests run side by side, so each needs a local port of its own.
        port = 18080 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
        commands = re.sub(r"127\.0\.0\.1:(8080)?", f"127.0.0.1:{port}", commands)
        commands = commands.replace(" 8080 &", f" {port}:8080 &")
        *setup, request = commands.replace("\\\n", "").splitlines()
        script = ["exec 3>&1 >&2", *setup, f"{request} >&3", "kill $!"]
        return json.loads(run("bash", "-c", "\n".join(script), cwd=directory))

    def describe(self):
        """For the report of a failed test."""
        logs = [subprocess.run(["kubectl", "--namespace", self.name, "logs", pod, "--all-containers",
                                "--prefix", "--tail=12"], capture_output=True, text=True).stdout
                for pod in self.kubectl("get", "pods", "--output=name").split() if pod != "pod/load"]
        return self.kubectl("get", "pods,events") + "".join(logs)
