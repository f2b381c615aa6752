"""Real Vaults that differ from the plain one: with TLS, and as a Raft cluster."""

import json
import os
import subprocess

import requests

from .support import PATIENCE, ReservedPort, wait_for
from .vault import Vault


class ConfiguredVault(Vault):
    def start(self, **config):
        path = self._directory / f"vault-{self.port.number}.json"
        path.write_text(json.dumps({"disable_mlock": True, **config}))
        with open(path.with_suffix(".log"), "wb") as log:
            self._process = subprocess.Popen([self._program, "server", f"-config={path}"], stdout=log,
                                             stderr=log, env={"HOME": str(self._directory)})

    def wait_listening(self):
        wait_for(self._health, "Vault to listen", timeout=4 * PATIENCE)

    def initialise(self):
        self.wait_listening()
        secrets = self.write("sys/init", secret_shares=1, secret_threshold=1)
        self._unseal_key, self.root_token = secrets["keys"][0], secrets["root_token"]
        self.unseal()
        return self


class TlsVault(ConfiguredVault):
    """Listens in four ways: plain at `url`, on `socket`, and with TLS at `tls_url` and `mutual_url`.

    The certificate at `mutual_url` names only vault.test, and clients need one of their own there.
    """

    def __init__(self, directory, authority):
        super().__init__(directory)
        self.authority = authority
        self._ports = ReservedPort(), ReservedPort()
        self.tls_url, self.mutual_url = (f"https://{port.address}" for port in self._ports)
        self.socket = directory / "s"

    def up(self):
        def listener(port, host, **more):
            certificate, key = map(str, self.authority.issue([host]))
            files = {"tls_cert_file": certificate, "tls_key_file": key}
            return {"tcp": {"address": port.address, **files, **more}}

        self.start(disable_clustering=True, storage={"inmem": {}}, listener=[
            {"tcp": {"address": self.port.address, "tls_disable": True}},
            {"unix": {"address": str(self.socket)}},
            listener(self._ports[0], "127.0.0.1"),
            listener(self._ports[1], "vault.test", tls_require_and_verify_client_cert=True,
                     tls_client_ca_file=str(self.authority.file)),
        ])
        return self.initialise()

    def close(self):
        super().close()
        for port in self._ports:
            port.close()


class RaftNode(ConfiguredVault):
    def __init__(self, directory):
        super().__init__(directory)
        self._cluster_port = ReservedPort()
        data = directory / f"raft-{self.port.number}"
        data.mkdir()
        timing = {"performance_multiplier": os.environ.get("RAFT_MULTIPLIER", "1")}
        cluster = self._cluster_port.address
        self.start(
            api_addr=self.url, cluster_addr=f"https://{cluster}",
            storage={"raft": {"path": str(data), "node_id": data.name, **timing}},
            listener={"tcp": {"address": self.port.address, "cluster_address": cluster, "tls_disable": True}},
        )

    def join(self, leader):
        self.wait_listening()
        self.write("sys/storage/raft/join", leader_api_addr=leader.url)
        self._unseal_key, self.root_token = leader._unseal_key, leader.root_token
        self.write("sys/unseal", key=self._unseal_key)

    @property
    def leads(self):
        return self._process.poll() is None and self._health() == 200

    def voters(self):
        try:
            reply = self.call("GET", "sys/storage/raft/configuration")
        except requests.ConnectionError:
            return 0
        return sum(server["voter"] for server in reply.json()["data"]["config"]["servers"]) if reply.ok else 0

    def kill(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        super().close()
        self._cluster_port.close()


def form_cluster(first, *others):
    first.initialise()
    first.write("sys/storage/raft/autopilot/configuration", server_stabilization_time="1s")
    for node in others:
        node.join(first)
    wait_for(lambda: all(node.voters() == 1 + len(others) for node in others), "every node to vote",
             timeout=4 * PATIENCE)
