"""A stand-in for the Kubernetes API server, for faults that the real one will not make on request.

It is the Secret `keys`, and has the Secret `ca`, the cluster's key set and the collections in KINDS.
tests/cluster runs the same paths against a real one.
"""

import base64
import json
import re
import threading
import time

from .kube_collection import Collection
from .support import replace_file
from .trust import Provider

CLUSTER_ISSUER = "https://oidc.cluster.test/id/1"
SECRETS_PATH = "/api/v1/namespaces/auth/secrets/"
KINDS = {"accesspolicies": ("token-issuer.internal/v1", "AccessPolicy"), "configmaps": ("v1", "ConfigMap"),
         "mutatingwebhookconfigurations": ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")}
PATH = re.compile(r"/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+))?"
                  r"/(\w+)(?:/([^/]+))?(?:/(status))?")


class Secret:
    """With one entry, whose contents are `text`."""

    def __init__(self, entry):
        self._name = entry
        self.created = "2020-01-01T00:00:00Z"
        self.version, self.text = 1, None
        self.writers, self.annotations = [], {}
        self._secret_lock = threading.Lock()

    @property
    def store(self):
        return json.loads(self.text) if self.text else {}

    def overwrite(self, text):
        with self._secret_lock:
            self._write(text, "kubectl-replace")

    def _write(self, text, manager):
        self.version, self.text = self.version + 1, text
        self.writers = [{"manager": manager, "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                         "fieldsV1": {"f:data": {f"f:{self._name}": {}}}}] if text else []

    def answer_to(self, call):
        with self._secret_lock:
            if call.method == "PATCH" and not call.target.endswith("?dryRun=All"):
                if call.headers["Content-Type"] != "application/merge-patch+json":
                    return 415, {}
                patch = json.loads(call.body)
                if patch["metadata"]["resourceVersion"] != str(self.version):
                    return 409, {}
                self.annotations.update(patch["metadata"].get("annotations", {}))
                self._write(base64.b64decode(patch["data"][self._name], validate=True).decode(),
                            call.headers["User-Agent"].partition("/")[0])
            data = {"data": {self._name: base64.b64encode(self.text.encode()).decode()}} if self.text else {}
            metadata = {"resourceVersion": str(self.version), "creationTimestamp": self.created,
                        "managedFields": self.writers, "annotations": self.annotations}
            return 200, {"kind": "Secret", "metadata": metadata, **data}


class ApiServer(Provider, Secret):
    def __init__(self, authority, directory):
        Provider.__init__(self, authority.server_context())
        Secret.__init__(self, "keys.json")
        self.ca = Secret("ca.json")
        self.issuer = CLUSTER_ISSUER
        self.credentials = directory / "serviceaccount"
        self.credentials.mkdir()
        replace_file(self.credentials / "ca.crt", authority.file.read_bytes())
        replace_file(self.credentials / "namespace", "auth")
        self.renew_pod_token()
        self.settings = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": self.port.number,
                         "KUBERNETES_CREDENTIALS_DIR": self.credentials}
        self.faults = {}  # by method, for the Secrets
        self._collections = {resource: Collection(*kind) for resource, kind in KINDS.items()}

    def collection(self, resource):
        return self._collections[resource]

    def renew_pod_token(self):
        self.pod_token = self.token(aud="api-server", version=len(self.calls))
        replace_file(self.credentials / "token", self.pod_token)

    @property
    def patches(self):
        return [call for call in self.calls if call.method == "PATCH" and "dryRun" not in call.target]

    def route(self, call):
        if call.headers["Authorization"] != f"Bearer {self.pod_token}":
            call.reply(401)
        elif call.target == "/openid/v1/jwks":
            self.list_keys(call)
        elif (path := PATH.fullmatch(call.target.partition("?")[0])) and path[4] in KINDS and \
                KINDS[path[4]][0] == (path[1] or path[2]):
            self.collection(path[4]).serve(call, path[3] or "", path[5], path[6])
        else:
            self.faults.get(call.method, self.serve_secret)(call)

    def serve_secret(self, call):
        call.reply(*self.apply(call))

    def apply(self, call):
        secrets = {SECRETS_PATH + "keys": self, SECRETS_PATH + "ca": self.ca}
        secret = secrets.get(call.target.partition("?")[0])
        return secret.answer_to(call) if secret else (404, {})
