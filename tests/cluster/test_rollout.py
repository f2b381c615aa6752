"""The move from NVCF's own chart, under steady requests."""

import json

from harness.nvcf import ROLE, SCOPES, SIGN_PATH, VAULT_TOKEN, Plugin
from harness.proxy import KEYS_ROUTE
from harness.support import ROOT
from kube import CHART, IMAGE, METADATA_URL, eventually, names

# Each round is a line: three tokens over one connection. A failure leaves its message in the line.
LOAD = f"""
while sleep 0.2; do
  curl -sS --max-time 10 -X POST "$0{KEYS_ROUTE}" "$0{KEYS_ROUTE}" "$0{KEYS_ROUTE}" 2>&1 | tr '\\n' '\\t'
  echo
done
"""


class Load:
    def __init__(self, namespace, url):
        self._namespace = namespace
        namespace.start_caller()
        namespace.curl("--fail", url + "/healthz")
        namespace.start("load", ["sh", "-c", LOAD, url])
        self.advance()

    def rounds(self):
        lines = self._namespace.kubectl("logs", "load").split("\n")[:-1]
        return [line.rstrip("\t").split("\t") for line in lines]

    def advance(self):
        wanted = len(self.rounds()) + 5
        eventually(lambda: len(self.rounds()) >= wanted, "more requests")


def token_in(reply):
    assert reply.startswith('{"id"'), reply
    return json.loads(reply)["value"]


def test_image_swap_in_nvcfs_deployment_then_upgrade_in_place(namespace):
    plugin = Plugin()
    plugin.close()
    token = plugin.encode({"sub": "ncp", "iat": 1, "exp": 2, "scopes": SCOPES})
    namespace.stand_in("openbao", {f"/v1/{SIGN_PATH}/{ROLE}": json.dumps({"data": {"token": token}})})
    namespace.start_metadata()
    namespace.secret("vault-token", {"token": VAULT_TOKEN.encode()})
    release = "admin-issuer-proxy"
    namespace.release("install", {}, "--wait", name=release, chart=ROOT / "tests/cluster/nvcf-stand-in")
    load = Load(namespace, "http://admin-token-issuer-proxy:8080")

    def identities():
        return namespace.kubectl("get", "deployment/admin-token-issuer-proxy", f"serviceaccount/{release}",
                                 "service/admin-token-issuer-proxy", "--output=jsonpath={..metadata.uid}")
    selector = f"app.kubernetes.io/instance={release}"
    kept, before = identities(), names(namespace.pods(selector))
    namespace.release("upgrade", {
        "image": IMAGE, "metadata": {"url": METADATA_URL}, "vault": {"address": "http://openbao:8080"},
        "httpRoute": {"enabled": False},
        # In place of the Vault Agent injector.
        "extraVolumes": [{"name": "agent", "secret": {"secretName": "vault-token"}}],
        "extraVolumeMounts": [{"name": "agent", "mountPath": "/vault/secrets"}],
    }, "--wait", f"--values={CHART}/ci/nvcf-values.yaml", name=release)
    eventually(lambda: not before & names(namespace.pods(selector)), "the old pod to go")
    load.advance()

    assert identities() == kept
    assert namespace.restarts(selector) == [0]
    # The old pod has no shutdown delay, so requests in between may have been refused.
    rounds = load.rounds()
    assert [token_in(reply) for reply in rounds[0] + rounds[-1]] == [token] * 6
