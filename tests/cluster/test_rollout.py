"""Upgrades and key rotation under steady requests."""

import json

from harness.crypto import new_key, pem
from harness.nvcf import ROLE, SCOPES, SIGN_PATH, VAULT_TOKEN, Plugin
from harness.proxy import JWKS_ROUTE, KEYS_ROUTE, key_id, verify
from harness.support import ROOT
from kube import CHART, IMAGE, METADATA_URL, eventually, keys_of

# Each round is a line: three tokens over one connection, then the key set over another, which may reach the
# other replica. Nothing is retried, and a failure leaves its message in the line.
LOAD = f"""
while sleep 0.05; do
  {{
    curl -sS --max-time 10 -X POST "$0{KEYS_ROUTE}" "$0{KEYS_ROUTE}" "$0{KEYS_ROUTE}"
    [ -z "$1" ] || curl -sS --max-time 10 "$0$1"
  }} 2>&1 | tr '\\n' '\\t'
  echo
done
"""


class Load:
    def __init__(self, namespace, url, jwks_route=""):
        self._namespace = namespace
        namespace.start_caller()
        namespace.curl("--fail", url + "/healthz")
        namespace.start("load", ["sh", "-c", LOAD, url, jwks_route])
        self.advance()

    def rounds(self):
        lines = self._namespace.kubectl("logs", "load").split("\n")[:-1]
        return [line.rstrip("\t").split("\t") for line in lines]

    def advance(self):
        """Waits for enough further rounds that each replica has very likely served one."""
        wanted = len(self.rounds()) + 20
        eventually(lambda: len(self.rounds()) >= wanted, "more requests")


def token_in(reply):
    assert reply.startswith('{"id"'), reply
    return json.loads(reply)["value"]


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


def test_upgrade_and_key_rotation_fail_no_request(namespace, values, signing_key):
    namespace.start_metadata()
    namespace.release("install", values, "--wait")
    load = Load(namespace, namespace.url, JWKS_ROUTE)

    before = names(namespace.pods())
    namespace.release("upgrade", {**values, "token": {"ttl": "30m"}}, "--wait")
    eventually(lambda: not before & names(namespace.pods()), "the old pods to go")
    replicas = [f"http://{pod['status']['podIP']}:8080" for pod in namespace.pods()]

    def rotate(keys, published, signs_with_old):
        def followed(url):
            token = token_in(namespace.curl("-X", "POST", url + KEYS_ROUTE))
            return (len(keys_of(namespace.curl(url + JWKS_ROUTE))), key_id(token) == old_id) == \
                (published, signs_with_old)
        namespace.secret("signing-keys", {"keys.pem": pem(*keys)})
        eventually(lambda: all(map(followed, replicas)), "both replicas to follow the Secret")
        load.advance()

    (old_id,) = keys_of(namespace.curl(namespace.url + JWKS_ROUTE))
    next_key = new_key()
    rotate([signing_key, next_key], published=2, signs_with_old=True)
    rotate([next_key, signing_key], published=2, signs_with_old=False)
    rotate([next_key], published=1, signs_with_old=False)

    rounds, seen = load.rounds(), set()
    for *replies, jwks in rounds:
        assert len(replies) == 3, (replies, jwks)
        for token in map(token_in, replies):
            claims = verify(token, keys_of(jwks), namespace.url)
            seen.add((claims["exp"] - claims["iat"], key_id(token) == old_id))
    print(f"{3 * len(rounds)} tokens, each verified, none failed")
    assert seen == {(3600, True), (1800, True), (1800, False)}
    assert namespace.restarts() == [0, 0]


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
