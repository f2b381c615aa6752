"""Steady requests, while a test changes the release."""

import contextlib
import json
import time

from harness.proxy import KEYS_ROUTE
from harness.support import ROOT
from kube import IDENTITY, eventually, names


class Traffic:
    """Runs traffic.py in a pod, beside a caller that has the same identity."""

    def __init__(self, namespace, cache_seconds):
        self._namespace = namespace
        namespace.start_caller(IDENTITY)
        namespace.curl("--fail", namespace.url + "/healthz")
        script = (ROOT / "tests/cluster/traffic.py").read_text()
        namespace.start("load", ["python3", "-c", script, namespace.url, str(cache_seconds)], IDENTITY)
        eventually(self.rounds, "a first round")

    def rounds(self):
        rounds = list(map(json.loads, self._namespace.kubectl("logs", "load").split("\n")[:-1]))
        assert [each for each in rounds if "error" in each] == []
        return rounds

    def until(self, condition, what):
        """Waits for a round from now on that meets the condition."""
        now = time.time()
        eventually(lambda: any(each["time"] > now and condition(each) for each in self.rounds()), what)

    def signers(self):
        """When each key was first seen to sign."""
        return {each["kid"]: each["time"] for each in reversed(self.rounds())}

    def token(self):
        identity = self._namespace.kubectl("exec", "caller", "--", "cat", "/identity/token")
        return json.loads(self._namespace.curl("--fail-with-body", "--oauth2-bearer", identity, "-X", "POST",
                                               self._namespace.url + KEYS_ROUTE))["value"]


@contextlib.contextmanager
def replacing_the_pods(namespace):
    before = names(namespace.pods())
    yield
    eventually(lambda: not before & names(namespace.pods()), "the old pods to go")
