"""Teams that protect and call services with annotations and AccessPolicies."""

import json
import re
import subprocess
import time
from collections import namedtuple

from harness.support import ROOT
from kube import RESTRICTED, TOOLS, eventually, ready_since

GUARD, CALLS = "token-issuer.internal/guard", "token-issuer.internal/calls"
FORWARD = "http://127.0.0.1:9001"

# Each line is the time and one request's status, which is 000 if there was no reply.
LOAD = """
while sleep 0.2; do
  curl -s -m 10 -o /dev/null -o /dev/null -w '%{http_code}\\n' $0 $0 | while read -r status; do
    echo $EPOCHREALTIME $status
  done
done
"""
Answer = namedtuple("Answer", "time status")


def policy(name="reports", **spec):
    return json.dumps({"apiVersion": "token-issuer.internal/v1", "kind": "AccessPolicy",
                       "metadata": {"name": name}, "spec": spec})


def allow(*accounts, requests=("GET /reports/*",)):
    return [{"serviceAccounts": accounts, "requests": requests}]


def pod(name, annotations, command=("sleep", "infinity"), **spec):
    container = {"name": name, "image": TOOLS, "command": command, "securityContext": RESTRICTED}
    return {"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations},
            "spec": {"containers": [container], "terminationGracePeriodSeconds": 1, **spec}}


def refusal(namespace, *arguments, stdin=None):
    """What kubectl says as it fails."""
    result = subprocess.run(["kubectl", "--namespace", namespace.name, *arguments], input=stdin,
                            capture_output=True, text=True)
    assert result.returncode, f"{arguments} {stdin} succeeded: {result.stdout}"
    return result.stderr


class Team:
    """Has the built-in role `edit` in one namespace, and does everything with only that."""

    def __init__(self, namespace, checkout):
        self.namespace, self.name = namespace, namespace.name
        self.user = f"developer-of-{self.name}"
        self._chart = checkout / "examples/web-server"
        namespace.kubectl("create", "rolebinding", "team", "--clusterrole=edit", f"--user={self.user}")

    def kubectl(self, *arguments, stdin=None):
        return self.namespace.kubectl(f"--as={self.user}", *arguments, stdin=stdin)

    def apply(self, manifest):
        self.kubectl("apply", "--filename=-", stdin=manifest)

    def install(self, name, annotations, *options, **env):
        self.namespace.release("install", {"podAnnotations": annotations, "env": env},
                               f"--kube-as-user={self.user}", *options, name=name, chart=self._chart)

    def serve(self):
        self.install("reports", {GUARD: "reports:8080"}, "--wait", HOST="127.0.0.1")

    def call(self, other):
        """Starts `web`, which passes each request that it gets on to the other team's `reports`."""
        self.install("web", {CALLS: f"9001:{other.name}/reports:8080"}, "--wait", BACKEND=FORWARD)

    def status(self, url, *options):
        """Of one request from the pod `web`."""
        return self.kubectl("exec", "deployment/web", "--", "sh", "-c",
                            'curl -s -m 10 -o /dev/null -w %{http_code} "$@" || :', "curl", url, *options)

    def roll_out(self, name):
        self.kubectl("rollout", "restart", f"deployment/{name}")
        self.kubectl("rollout", "status", f"deployment/{name}", "--timeout=180s")
        eventually(lambda: len(self.namespace.pods(f"app={name}")) == 1, f"the old pod of {name} to go")

    def guard_log(self):
        return self.kubectl("logs", "deployment/reports", "--container=token-issuer").splitlines()


class Load:
    """Steady requests from a team's pod of that name. Nothing is retried."""

    def __init__(self, team, name):
        self._namespace, self._name = team.namespace, name
        self.seconds_until("200", time.time())

    @classmethod
    def through_web(cls, team):
        """From a pod with no sidecar. `web` makes a new connection for each request."""
        url = "http://web:8080/reports/today"
        eventually(lambda: team.status(url) == "200", "a first call")
        team.namespace.start("load", ["bash", "-c", LOAD, url])
        return cls(team, "load")

    @classmethod
    def on_kept_connections(cls, team, other):
        """From a pod with a forward of its own, and the service account of `web`."""
        command = ["python3", "-c", (ROOT / "tests/cluster/kept_calls.py").read_text()]
        annotations = {CALLS: f"9001:{other.name}/reports:8080"}
        team.apply(json.dumps(pod("kept", annotations, command, serviceAccountName="web")))
        eventually(lambda: ready_since(team.namespace.pods("app=kept")[0]), "the pod kept")
        return cls(team, "kept")

    def answers(self):
        lines = self._namespace.kubectl("logs", self._name, f"--container={self._name}").split("\n")[:-1]
        return [Answer(float(moment), status) for moment, status in map(str.split, lines)]

    def seconds_until(self, status, start):
        def matching():
            return [each for each in self.answers() if each.time > start and re.match(status, each.status)]
        return eventually(matching, f"the status {status}")[0].time - start

    def assert_none_failed(self, what):
        self.seconds_until("200", time.time())
        answers = self.answers()
        assert [each for each in answers if each.status != "200"] == [], what
        print(f"{what}: {len(answers)} requests in {answers[-1].time - answers[0].time:.0f} s, none failed")
