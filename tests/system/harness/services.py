"""An issuer with services, guards and forwards that use it, and an application to guard."""

import http.client
import json
import socket
import ssl
import uuid
from urllib.parse import urlsplit

from .api_server import ApiServer
from .client import Reply, accepts_connections
from .crypto import Authority
from .proxy import ISSUER
from .standin import Server
from .support import PATIENCE, ReservedPort, replace_file
from .trust import AUDIENCE, QUICK_RETRIES, Provider, exchange, without_none

SERVICE = "finance/reports"
CALLER = "shop/web"
SERVICES_ISSUER = ISSUER + "/services"
TOKEN_HEADER = "X-Service-Authorization"


def subject_of(account):
    return "system:serviceaccount:" + account.replace("/", ":")


def allow(accounts, *requests):
    """An entry for one service account or a list of them, by default for every request."""
    return {"serviceAccounts": [accounts] if isinstance(accounts, str) else accounts,
            "requests": list(requests or ["*"])}


def service(*entries, name=SERVICE, **changes):
    """An entry of the trust file's `services`, which any account of its namespace may guard."""
    guards = [subject_of(name.partition("/")[0] + "/*")]
    return without_none({"name": name, "guards": guards, "allow": list(entries), **changes})


def host_of(name):
    """The name in the certificate of a guard of NAMESPACE/NAME."""
    namespace, _, service_name = name.partition("/")
    return f"{service_name}.{namespace}.svc"


def strict_context(ca_file):
    """Trusts that file alone, and holds certificates to RFC 5280."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


class Endpoint:
    """A port of a guard, a forward or SECURE_ADDR. `process` is the Proxy that listens on it.

    With an SSLContext in `tls`, requests use TLS and expect the certificate of `host`.
    """

    def __init__(self, port):
        self.port, self.address, self.url = port.number, port.address, f"http://{port.address}"
        self.secure_url = f"https://{port.address}"
        self.process = self.tls = None
        self.host = "127.0.0.1"

    def connect(self):
        """A socket, after the handshake if there is one."""
        plain = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        return self.tls.wrap_socket(plain, server_hostname=self.host) if self.tls else plain

    def certificate(self):
        """The certificate that it shows, verified, in DER."""
        with self.connect() as connection:
            return connection.getpeercert(binary_form=True)

    def request(self, method, target, token=None, body=None, headers=None):
        """One request on a new connection, by Python's own client."""
        fields = {**({TOKEN_HEADER: f"Bearer {token}"} if token else {}), **(headers or {})}
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE)
        try:
            connection.sock = self.connect()
            connection.request(method, target, body, fields)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def get(self, target="/", token=None, headers=None):
        return self.request("GET", target, token, None, headers)

    def listening(self):
        self.process.wait_until(lambda: accepts_connections(self.url), f"a listener on {self.address}")
        return self


class Application(Server):
    """Answers 200 with the method and target that it saw, and keeps each request in `calls`.

    It reads only bodies that have a Content-Length.
    """

    def __init__(self, tls=None):
        super().__init__(self.describe, tls)

    @staticmethod
    def describe(call):
        call.reply(200, b"" if call.method == "HEAD" else {"method": call.method, "target": call.target})


class Platform:
    """One issuer, which trusts a stand-in `cluster` and another provider, `idp`.

    `for_services` lets in every account of the cluster, and those callers of `idp` whose `team` is "in".
    The subjects of `idp` get the prefix "idp:". Wherever a method takes settings, None removes one.
    """

    def __init__(self, key_proxy, launch, own, directory):
        self._key_proxy, self._launch, self._own, self._directory = key_proxy, launch, own, directory
        self._identities = 0
        directory.mkdir(exist_ok=True)
        self.cluster = own(ApiServer(Authority(directory), directory)).up()
        self.idp = own(Provider()).up()
        self.path = directory / "trust.json"
        self.document = {"issuers": [
            {"url": "in-cluster", "audiences": [AUDIENCE], "for_services": {"sub": subject_of("*")}},
            self.idp.entry(subject_prefix="idp:", for_services={"team": "in"})]}
        self._port = own(ReservedPort())
        self.url = f"http://{self._port.address}"
        self.settings = {"TRUST_FILE": self.path, "LISTEN_ADDR": self._port.address, "RATE_LIMIT": 0,
                         "SERVICE_METADATA_URL": None, "TOKEN_AUDIENCE": "api", **QUICK_RETRIES,
                         **self.cluster.settings}
        self.ca_store = directory / "ca-store.json"
        self.issuer = self.secure = self.ca_file = None

    # The issuer

    def write(self, **sections):
        """Replaces these sections of the trust file."""
        self.document = without_none({**self.document, **sections})
        return replace_file(self.path, json.dumps(self.document))

    def start(self, *services, settings=None, **sections):
        """Starts the issuer, or after `issuer.stop()` starts it again at the same URL."""
        self.write(**({"services": list(services)} if services else {}), **sections)
        self.settings.update(settings or {})
        self.issuer = self._key_proxy(**self.settings).ready()
        return self

    def start_secure(self, *services, settings=None, **sections):
        """Like start, with a CA. `secure` is the Endpoint of SECURE_ADDR, and `ca_file` has the CA.

        Sidecars then reach the issuer by TLS, and so do requests to a guard's Endpoint.
        """
        self.secure = self.secure or self.endpoint()
        base = {"CA_STORE": self.ca_store, "SECURE_ADDR": self.secure.address, "SECURE_NAMES": "127.0.0.1"}
        self.start(*services, settings={**base, **self.settings, **(settings or {})}, **sections)
        self.ca_file = self.ca_file or self.save_ca()
        self.secure.process, self.secure.tls = self.issuer, strict_context(self.ca_file)
        return self

    def save_ca(self):
        """A new file with the CA that the issuer has at present."""
        reply = self.issuer.get("/ca.pem")
        assert reply.status == 200, reply.body
        return replace_file(self._directory / f"ca-{uuid.uuid4().hex[:8]}.pem", reply.body)

    def replace_ca(self):
        """Runs `rotate --revoke`, waits until the issuer has the new CA, and returns a new file with it.

        `ca_file` stays as it is, like that of a running pod.
        """
        before = self.issuer.get("/ca.pem").body
        self._launch("rotate", "--revoke", **self.issuer.settings).exits(0)
        self.issuer.wait_until(lambda: self.issuer.get("/ca.pem").body != before, "the new CA")
        return self.save_ca()

    def change(self, *services, **sections):
        """Returns once the issuer has loaded the new file. A guard takes up to 5 s more."""
        def reloads():
            return len(self.issuer.logs(msg="file reloaded", file=str(self.path)))
        before = reloads()
        self.write(**({"services": list(services)} if services else {}), **sections)
        self.issuer.wait_until(lambda: reloads() > before, "the reload")

    # Callers

    def identity(self, account=CALLER, **claims):
        """The token that the kubelet would project for NAMESPACE/ACCOUNT."""
        namespace, _, name = account.partition("/")
        details = {"namespace": namespace, "serviceaccount": {"name": name}}
        return self.cluster.token(**{"sub": subject_of(account), "kubernetes.io": details, **claims})

    def outsider(self, sub="alice", team="in", **claims):
        return self.idp.token(sub=sub, team=team, **claims)

    def identity_file(self, caller=CALLER):
        self._identities += 1
        return replace_file(self._directory / f"identity-{self._identities}", self._identity_of(caller))

    def _identity_of(self, caller):
        """A caller is NAMESPACE/ACCOUNT, or an identity."""
        return self.identity(caller) if "/" in caller else caller

    def ask(self, caller=CALLER, name=SERVICE, **form):
        return exchange(self.issuer, self._identity_of(caller), **{"audience": f"svc://{name}", **form})

    def token(self, caller=CALLER, name=SERVICE):
        reply = self.ask(caller, name)
        assert reply.status == 200, reply.body
        return reply.json["access_token"]

    # Sidecars

    def endpoint(self):
        return Endpoint(self._own(ReservedPort()))

    def sidecar(self, caller=CALLER, *arguments, **settings):
        """Starts a process with ISSUER_URL, an identity and a probe port, and does not wait for it."""
        base = {"ISSUER_URL": self.url, "OAUTH_IDENTITY_FILE": self.identity_file(caller),
                "PROBE_ADDR": "127.0.0.1:0", "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms"}
        if self.secure:
            base.update(ISSUER_URL=self.secure.secure_url, OAUTH_CA_FILE=self.ca_file)
        return self._launch(*arguments, **{**base, **settings})

    def guard(self, upstream, name=SERVICE, caller=None, wait=True, **settings):
        """The Endpoint of a new guard in front of that URL: ready, or with wait=False only started."""
        guard = self.endpoint()
        base = {"GUARD_SERVICE": name, "GUARD_ADDR": guard.address, "GUARD_UPSTREAM": upstream}
        guard.process = self.sidecar(caller or name, **{**base, **settings})
        if self.secure:
            guard.tls, guard.host = strict_context(self.ca_file), host_of(name)
        if wait:
            guard.process.ready()
        return guard

    def forwards(self, entries, caller=CALLER, **settings):
        """An Endpoint for each entry of FORWARDS, in one sidecar. They listen, but may have no token yet."""
        forwards = [self.endpoint() for _ in entries]
        listed = [without_none({**entry, "listen": each.address}) for entry, each in zip(entries, forwards)]
        process = self.sidecar(caller, **{"FORWARDS": json.dumps(listed), **settings})
        for forward in forwards:
            forward.process = process
        return [forward.listening() for forward in forwards]

    def forward(self, url, caller=CALLER, name=SERVICE, **settings):
        """The Endpoint of one forward to the guard at that URL."""
        return self.forwards([{"url": url, "service": name}], caller, **settings)[0]
