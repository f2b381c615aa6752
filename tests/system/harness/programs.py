"""Other people's programs, and the recipes of docs/recipes.md that put them behind a guard."""

import contextlib
import copy
import os
import signal
import subprocess

import yaml

from .api_server import KINDS
from .client import accepts_connections
from .injection import Injector, environment_of, pod
from .manual import printed
from .support import PATIENCE, require_program, wait_for

HOST = "192.0.2.5"


class Programs:
    """Runs programs in a directory that is also their home, with none of the user's environment."""

    def __init__(self, directory):
        self.directory = directory
        self._servers = []

    def _options(self, command, environment):
        return {"args": [require_program(str(command[0])), *command[1:]], "cwd": self.directory,
                "env": {"HOME": self.directory, "PATH": os.environ["PATH"], **environment},
                "stdin": subprocess.DEVNULL}

    def start(self, *command, **environment):
        """Pytest shows what it printed if the test fails."""
        self._servers.append(subprocess.Popen(**self._options(command, environment), start_new_session=True))

    def serve(self, url, *command, **environment):
        def listens():
            assert self._servers[-1].poll() is None, f"{command[0]} has ended"
            return accepts_connections(url)
        self.start(*command, **environment)
        wait_for(listens, f"{command[0]} to listen")

    def run(self, *command, succeeds=True, **environment):
        """The standard output of a command that must succeed, or the standard error of one that must fail."""
        result = subprocess.run(**self._options(command, environment), text=True, capture_output=True,
                                timeout=PATIENCE)
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result.stdout if succeeds else result.stderr

    def close(self):
        for server in self._servers:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


class Recipe:
    """Starts an issuer with the AccessPolicy under that heading, and the sidecars that it injects.

    The server's pod has the address HOST in a private network, and every name leads there.
    Each key of `places` is replaced in the blocks.
    """

    def __init__(self, platform, network, heading, places=None):
        network.ip("address", "add", f"{HOST}/32", "dev", "lo")
        network.address = HOST
        self._platform, self._heading = platform, heading
        platform.settings["ACCESS_POLICIES"] = "true"
        self._injector = Injector(platform)
        self._places = {"https://issuer.example:8443": platform.secure.secure_url,
                        "/run/token-issuer-ca/ca.crt": platform.ca_file,
                        "/run/token-issuer/": f"{platform.ca_file.parent}/", **(places or {})}
        self.policy = yaml.safe_load(self.block("yaml"))
        assert (self.policy["apiVersion"], self.policy["kind"]) == KINDS["accesspolicies"]
        self.policy["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
        self._namespace, self._name = (self.policy["metadata"][key] for key in ("namespace", "name"))
        self._pods = [each["annotations"] for each in yaml.safe_load_all(self.block("yaml", 1))]
        self.apply()

    def _placed(self, text):
        for example, actual in self._places.items():
            text = text.replace(example, str(actual))
        return text

    def block(self, language, index=0):
        return self._placed(printed("recipes.md", self._heading, language)[index])

    def apply(self):
        """Returns once the issuer has `policy` in force."""
        policies = self._platform.cluster.collection("accesspolicies")
        policies.put(copy.deepcopy(self.policy))

        def condition():
            found = policies.get(self._name, self._namespace)
            return next((each for each in found.get("status", {}).get("conditions", [])
                         if each["observedGeneration"] == found["metadata"]["generation"]), None)
        self._platform.issuer.wait_until(condition, "the policy's status")
        assert condition()["reason"] == "InForce", condition()

    def _start(self, annotations, account, changes):
        """Only the pod's mounts and its probe port, which pods here would share, are replaced."""
        injected = self._injector.inject(pod(annotations), namespace=account.partition("/")[0])
        settings = {**environment_of(injected, HOST), "PROBE_ADDR": "127.0.0.1:0",
                    "OAUTH_IDENTITY_FILE": self._platform.identity_file(account)}
        for name in settings.keys() & {"OAUTH_CA_FILE", "TOKEN_FILES"}:
            settings[name] = self._placed(settings[name])
        return self._platform.sidecar(account, **{**settings, **changes}).ready()

    def guard(self, **changes):
        return self._start(self._pods[0], f"{self._namespace}/{self._name}", changes)

    def forward(self, account, port):
        """The address of a forward to that port of the service, whatever the recipe's caller asks for."""
        calls = {"token-issuer.internal/calls": f"9001:{self._namespace}/{self._name}:{port}"}
        process = self._start(calls, account, {})
        process.wait_until(lambda: accepts_connections("http://127.0.0.1:9001"), "the forward")
        return "127.0.0.1:9001"

    def sidecar(self, account, port=9001):
        """The URL of the forward, if it has one. Callers share a host here, so each needs its own port."""
        annotations = {key: value.replace("9001:", f"{port}:") for key, value in self._pods[1].items()}
        process, url = self._start(annotations, account, {}), f"http://127.0.0.1:{port}"
        if "FORWARDS" in process.settings:
            process.wait_until(lambda: accepts_connections(url), "the forward")
            return url
