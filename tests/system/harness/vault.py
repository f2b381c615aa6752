"""A real Vault."""

import subprocess

import requests

from .support import PATIENCE, ReservedPort, require_program, wait_for

CONFIG = """
disable_mlock = true
disable_clustering = true
storage "inmem" {{}}
listener "tcp" {{
  address = "{address}"
  tls_disable = true
}}
"""


class Vault:
    """Has its address from creation, and refuses connections until up(). Storage is in memory."""

    def __init__(self, directory, program="vault"):
        self._program = require_program(program)
        self._directory = directory
        self._process = None
        self._unseal_key = None
        self._session = requests.Session()
        self._session.trust_env = False
        self.root_token = None
        self.port = ReservedPort()
        self.url = f"http://{self.port.address}"

    def up(self):
        """Starts, initialises and unseals."""
        config = self._directory / f"vault-{self.port.number}.hcl"
        config.write_text(CONFIG.format(address=self.port.address))
        with open(config.with_suffix(".log"), "wb") as log:
            self._process = subprocess.Popen(
                [self._program, "server", f"-config={config}"], env={"HOME": str(self._directory)},
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )
        wait_for(lambda: self._health() == 501, "Vault to listen", timeout=4 * PATIENCE)
        secrets = self.write("sys/init", secret_shares=1, secret_threshold=1)
        self._unseal_key, self.root_token = secrets["keys"][0], secrets["root_token"]
        self.unseal()
        return self

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        self._session.close()
        self.port.close()

    def seal(self):
        self.write("sys/seal")

    def unseal(self):
        self.write("sys/unseal", key=self._unseal_key)
        wait_for(lambda: self._health() == 200, "Vault to unseal")

    def call(self, method, path, body=None):
        headers = {"X-Vault-Token": self.root_token}
        url = f"{self.url}/v1/{path}"
        return self._session.request(method, url, json=body, headers=headers, timeout=PATIENCE)

    def write(self, path, /, **body):
        reply = self.call("POST", path, body)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def new_token(self, name, policy, **options):
        """A token with a new policy of that name and text."""
        self.write(f"sys/policies/acl/{name}", policy=policy)
        return self.write("auth/token/create", policies=[name], **options)["auth"]["client_token"]

    def _health(self):
        assert self._process.poll() is None, f"Vault has exited; its log is in {self._directory}"
        try:
            return self.call("GET", "sys/health").status_code
        except requests.ConnectionError:
            return None
