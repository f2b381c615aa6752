"""Other people's programs, and the recipes of docs/recipes.md that put them behind a guard."""

import contextlib
import json
import os
import signal
import subprocess

from .client import accepts_connections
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
    """Starts an issuer with the policy under that heading, in a private network that has the page's host.

    Each key of `places` is replaced in the blocks.
    """

    def __init__(self, platform, network, heading, places=None):
        network.ip("address", "add", f"{HOST}/32", "dev", "lo")
        network.address = HOST
        self._platform, self._heading = platform, heading
        self.policy = json.loads(printed("recipes.md", heading, "json")[0])
        platform.start_secure(self.policy)
        self._places = {"https://issuer.example:8443": platform.secure.secure_url,
                        "/etc/token-issuer/ca.pem": platform.ca_file, **(places or {})}

    def block(self, language, index=0):
        text = printed("recipes.md", self._heading, language)[index]
        for example, actual in self._places.items():
            text = text.replace(example, str(actual))
        return text

    def _start(self, script, account, changes):
        """A shell reads the settings, and the harness runs the binary, so that its usual checks apply."""
        script = script.replace("identity.jwt", str(self._platform.identity_file(account)))
        script = script.replace("exec token-issuer-proxy\n", "env\n")
        exported = subprocess.check_output(["/bin/sh", "-ec", script], env={}, text=True)
        settings = dict(line.split("=", 1) for line in exported.splitlines())
        return self._platform.sidecar(account, **{**settings, **changes}).ready()

    def guard(self, **changes):
        return self._start(self.block("sh", 0), self.policy["name"], changes)

    def sidecar(self, account, port=9001):
        """The URL of the forward. Callers share a host here, so each needs a port of its own."""
        url = f"http://127.0.0.1:{port}"
        process = self._start(self.block("sh", 1).replace(":9001", f":{port}"), account, {})
        process.wait_until(lambda: accepts_connections(url), "the forward")
        return url
