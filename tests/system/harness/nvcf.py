"""Stand-ins for NVCF's metadata service and for Vault's JWT signing plugin.

Neither can be installed from a package, so both are written from their wire contracts.
"""

import json
import time
import uuid
from collections import deque

import jwt

from .crypto import new_key
from .standin import Server

NVCF_ID = "nvidia-cloud-functions-ncp-service-id-aketm"
SIGN_PATH = "services/nvcf-api/jwt/sign"
ROLE = "admin-issuer-proxy"
VAULT_TOKEN = "hvs.first-token"
SCOPES = ["register_function", "list_functions", "cluster-management"]

DENIED = {"errors": ["1 error occurred:\n\t* permission denied\n\n"]}
INVALID_TOKEN = {"errors": ["2 errors occurred:\n\t* permission denied\n\t* invalid token\n\n"]}
SEALED = {"errors": ["Vault is sealed"]}


def service(name, service_id, **changes):
    """An entry of /v1/services. As in the real service, a null field is left out."""
    entry = {
        "service_id": service_id, "service_name": name, "audience_service_ids": [service_id],
        "max_api_keys_per_user": 10, "max_api_key_ttl_days": 365, "max_authz_size_chars": 2048,
        "min_authz_update_interval_seconds": 3, **changes,
    }
    return {key: value for key, value in entry.items() if value is not None}


NVCF = service("nvcf-api", NVCF_ID)
NVCT = service("nvct-api", "nvct-id")
LEDGER = service("event-ledger", "ledger-id")


def listing(*services):
    return json.dumps({"services": services})


class MetadataService(Server):
    def __init__(self, tls=None):
        super().__init__(self.list_services, tls)
        self.services = [NVCF, NVCT, LEDGER]

    @property
    def services_url(self):
        return self.url + "/v1/services"

    def list_services(self, call):
        call.reply(200, listing(*self.services))


class Plugin(Server):
    """A Vault with the plugin mounted. Requests with a valid token go to on_check or on_sign."""

    def __init__(self, tls=None):
        super().__init__(self.route, tls)
        self.key = new_key("ES256")
        self.valid_tokens = {VAULT_TOKEN}
        self.roles = {ROLE: SCOPES}
        self.on_check = self.check
        self.on_sign = self.sign
        self.minted = deque(maxlen=1000)

    @property
    def sign_calls(self):
        return [call for call in self.calls if f"/{SIGN_PATH}/" in call.target]

    @property
    def checks(self):
        return [call for call in self.calls if call.target.endswith("/v1/sys/capabilities-self")]

    def route(self, call):
        if call.headers.get("X-Vault-Token") not in self.valid_tokens:
            call.reply(403, INVALID_TOKEN)
        elif call.target.endswith("/v1/sys/capabilities-self"):
            self.on_check(call)
        elif call.target.rpartition("/")[0].endswith(f"/v1/{SIGN_PATH}"):
            self.on_sign(call)
        else:
            call.reply(404, {"errors": [f'no handler for route "{call.target}"']})

    def check(self, call):
        allowed = [f"{SIGN_PATH}/{role}" for role in self.roles]
        paths = json.loads(call.body)["paths"]
        data = {path: ["create", "read", "update"] if path in allowed else ["deny"] for path in paths}
        if len(paths) == 1:
            data["capabilities"] = data[paths[0]]
        call.reply(200, {**data, "request_id": str(uuid.uuid4()), "data": data})

    def sign(self, call):
        scopes = self.roles.get(call.target.rpartition("/")[2])
        if scopes is None:
            call.reply(403, DENIED)
            return
        now = int(time.time())
        token = self.encode({
            "iss": "http://api.nvcf.svc.cluster.local", "sub": "ncp", "azp": "ncp", "aud": ["ncp", "s:api"],
            "iat": now, "nbf": now, "exp": now + 12 * 3600, "jti": uuid.uuid4().hex[:22], "scopes": scopes,
        })
        self.minted.append(token)
        call.reply(200, {
            "request_id": str(uuid.uuid4()), "lease_id": f"{SIGN_PATH}/lease", "renewable": False,
            "lease_duration": 12 * 3600, "data": {"token": token}, "wrap_info": None, "warnings": None,
            "auth": None,
        })

    def encode(self, claims):
        return jwt.encode(claims, self.key, "ES256", {"kid": "k" * 27})
