"""The move from NVCF's own chart, under steady requests."""

import json
import re

import pytest

from harness.manual import printed
from harness.nvcf import ROLE, SCOPES, SIGN_PATH, VAULT_TOKEN, Plugin
from harness.proxy import KEYS_ROUTE
from harness.support import ROOT
from kube import IMAGE, METADATA_URL, eventually, names

STAND_IN = ROOT / "tests/cluster/nvcf-stand-in"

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


@pytest.mark.long
def test_image_swap_then_the_move_to_our_chart_and_back(namespace, previous, tmp_path):
    plugin = Plugin()
    plugin.close()
    token = plugin.encode({"sub": "ncp", "iat": 1, "exp": 2**32, "scopes": SCOPES})
    namespace.stand_in("openbao", {f"/v1/{SIGN_PATH}/{ROLE}": json.dumps({"data": {"token": token}})})
    namespace.start_metadata()
    namespace.secret("vault-token", {"token": VAULT_TOKEN.encode()})
    release = "admin-issuer-proxy"
    selector = f"app.kubernetes.io/instance={release}"
    namespace.release("install", {}, "--wait", name=release, chart=STAND_IN)
    load = Load(namespace, "http://admin-token-issuer-proxy:8080")

    ours = tmp_path / "values.json"
    ours.write_text(json.dumps({
        "image": IMAGE, "metadata": {"url": METADATA_URL}, "vault": {"address": "http://openbao:8080"},
        "httpRoute": {"enabled": False},
        # In place of the Vault Agent injector.
        "extraVolumes": [{"name": "agent", "secret": {"secretName": "vault-token"}}],
        "extraVolumeMounts": [{"name": "agent", "mountPath": "/vault/secrets"}],
    }))
    here = {" --namespace api-keys": "", "YOUR-NVCF-CHART": str(STAND_IN), "registry.example": "localhost",
            r"tag=\S+": f"tag={IMAGE['tag']}", "REVISION": "1",
            r"nvcf-values\.yaml": f"nvcf-values.yaml --values {ours}"}

    def follow(heading):
        """Returns the one container that then runs."""
        before = names(namespace.pods(selector))
        for commands in printed("migrating-from-nvcf.md", heading):
            for pattern, replacement in here.items():
                commands = re.sub(pattern, replacement, commands)
            namespace.follow(commands)
        eventually(lambda: len(pods := names(namespace.pods(selector))) == 1 and not pods & before,
                   "the old pods to go")
        load.advance()
        assert namespace.restarts(selector) == [0]
        # NVCF's pod has no shutdown delay, so requests in between may have been refused.
        assert [token_in(reply) for reply in load.rounds()[-1]] == [token] * 3
        (container,) = namespace.pods(selector)[0]["spec"]["containers"]
        return container

    def identities():
        return namespace.kubectl("get", "deployment/admin-token-issuer-proxy", f"serviceaccount/{release}",
                                 "service/admin-token-issuer-proxy", "--output=jsonpath={..metadata.uid}")
    kept = identities()
    swapped = follow("Swap the image")
    assert swapped["image"].endswith(IMAGE["tag"])
    assert swapped["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert follow("Move to this chart")["name"] == "token-issuer-proxy"
    assert follow("Go back")["image"].endswith(":previous")
    assert identities() == kept
