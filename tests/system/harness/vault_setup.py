"""What the Vault signers need inside a real Vault, and a relay through which faults reach them."""

import http.client
import json
import time
import uuid

import jwt

from .client import Reply
from .crypto import new_key, public_pem
from .nvcf import SIGN_PATH, Plugin
from .standin import Server
from .support import PATIENCE, replace_file

ACCOUNT = "system:serviceaccount:api-keys:token-issuer-proxy"


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def grant(path, capability):
    return f'path "{path}" {{ capabilities = ["{capability}"] }}\n'


def pod_claims():
    """What Kubernetes puts in a projected token."""
    now = int(time.time())
    identity = {"namespace": "api-keys", "serviceaccount": {"name": "token-issuer-proxy", "uid": "1"}}
    return {"sub": ACCOUNT, "aud": ["vault"], "iat": now, "nbf": now, "exp": now + 3600,
            "kubernetes.io": identity}


class Transit:
    """A Transit mount with one key, and a policy of the same name as the mount."""

    def __init__(self, vault, key_type="ecdsa-p256", name=None):
        self.vault = vault
        self.name = name or unique("transit")
        self.key_path, self.sign_path = f"{self.name}/keys/tokens", f"{self.name}/sign/tokens"
        self.mount()
        self.create_key(key_type)
        self.set_policy()

    def mount(self):
        self.vault.write(f"sys/mounts/{self.name}", type="transit")

    def create_key(self, key_type="ecdsa-p256", **options):
        self.vault.write(self.key_path, type=key_type, **options)

    def delete_key(self):
        self.configure(deletion_allowed=True)
        assert self.vault.call("DELETE", self.key_path).ok

    def configure(self, **options):
        self.vault.write(f"{self.key_path}/config", **options)

    def rotate(self):
        """Returns the new version's number."""
        return self.vault.write(f"{self.key_path}/rotate")["data"]["latest_version"]

    def retire(self):
        """Rotates, and forbids signing with any older version."""
        self.configure(min_encryption_version=self.rotate())

    def set_policy(self, key="read", sign="update"):
        policy = grant(self.key_path, key) + grant(self.sign_path, sign)
        self.vault.write(f"sys/policies/acl/{self.name}", policy=policy)

    def new_token(self, **options):
        return self.vault.write("auth/token/create", policies=[self.name], **options)["auth"]["client_token"]


class JwtAuth:
    """A JWT auth method with one role, and the file of a pod's token that it accepts."""

    def __init__(self, vault, directory, mount=None):
        self.vault = vault
        self.mount = mount or unique("jwt")
        self.file = directory / "pod-token"
        self.settings = {"VAULT_TOKEN_FILE": None, "VAULT_AUTH_ROLE": "proxy", "VAULT_AUTH_MOUNT": self.mount,
                         "VAULT_AUTH_JWT_FILE": self.file}
        vault.write(f"sys/auth/{self.mount}", type="jwt")
        self.rotate_pod_token()

    def rotate_pod_token(self):
        """From now on Vault refuses every earlier one."""
        key = new_key()
        self.vault.write(f"auth/{self.mount}/config", jwt_validation_pubkeys=[public_pem(key).decode()])
        claims = pod_claims()
        replace_file(self.file, jwt.encode(claims, key, "ES256") + "\n")

    def set_role(self, *policies, **options):
        self.vault.write(f"auth/{self.mount}/role/proxy", role_type="jwt", user_claim="sub",
                         bound_audiences=["vault"], token_policies=policies, **options)

    def revoke_tokens(self):
        self.vault.write(f"sys/leases/revoke-prefix/auth/{self.mount}/login", sync=True)


class Relay(Server):
    """Passes requests on to a real Vault, but for those whose path has a word listed in `faults`."""

    def __init__(self, vault, tls=None):
        super().__init__(self.route, tls)
        self.vault = vault
        self.faults = {}

    def calls_to(self, word):
        return [call for call in self.calls if word in call.target]

    def route(self, call):
        faults = [fault for word, fault in list(self.faults.items()) if word in call.target]
        (faults[0] if faults else self.forward)(call)

    def once(self, word, *behaviours):
        """Plays one behaviour for each of the next such requests."""
        waiting = list(behaviours)
        self.faults[word] = lambda call: (waiting.pop(0) if waiting else self.forward)(call)

    def ask(self, call, **changes):
        request = {"method": call.method, "url": call.target, "body": call.body or None, **changes}
        connection = http.client.HTTPConnection(self.vault.port.address, timeout=PATIENCE)
        try:
            connection.request(**request, headers={"X-Vault-Token": call.headers.get("X-Vault-Token", "")})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def forward(self, call):
        reply = self.ask(call)
        call.reply(reply.status, reply.body)

    def editing(self, edit):
        """A behaviour that lets edit(data) change Vault's answer."""
        def behaviour(call):
            document = self.ask(call).json
            edit(document["data"])
            call.reply(200, document)
        return behaviour


class PluginRelay(Relay):
    """A real Vault judges each token and its policy; only the minting is the stand-in's."""

    def __init__(self, vault):
        super().__init__(vault)
        self.plugin = Plugin()
        self.faults[SIGN_PATH] = self.sign

    def sign(self, call):
        reply = self.ask(call)
        if reply.status == 404:  # allowed, but the plugin is not there
            self.plugin.sign(call)
        else:
            call.reply(reply.status, reply.body)

    def close(self):
        super().close()
        self.plugin.close()


def batch_of(call):
    return json.loads(call.body)["batch_input"]
