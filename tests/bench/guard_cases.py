"""The guard beside other proxies, all in front of one nginx and all shown the same ES256 service token."""

import contextlib
import json
import os
import resource
import secrets
import socket
import ssl
import subprocess
import urllib.error

from rig import BINARY, Call, Rig, Round, Server, form, free_port

SERVICE = "finance/reports"
SMALL = Call("/reports/daily", method="GET")
# The guard connects to the application again after a form.
POSTS = {"JSON body": Call("/search", '{"text":"sales"}'), "form": form("/search", text="sales")}
LARGE_BYTES = 8 << 20

# HAProxy verifies the signature of every request, while the guard remembers a token that it has verified.
HAPROXY_CONFIG = """
global
  nbthread 1
  maxconn 1024
defaults
  mode http
  timeout connect 5s
  timeout client 60s
  timeout server 60s
frontend guard
  bind 127.0.0.1:{port}
  http-request set-var(txn.token) http_auth_bearer
  http-request set-var(txn.now) date
  http-request deny status 401 unless {{ var(txn.token),jwt_verify(ES256,"{key}") -m int 1 }}
  http-request deny status 401 unless {{ var(txn.token),jwt_payload_query('$.iss') -m str {issuer} }}
  http-request deny status 401 unless {{ var(txn.token),jwt_payload_query('$.exp','int'),sub(txn.now) gt 0 }}
  http-request deny status 401 unless {{ var(txn.token),jwt_payload_query('$.aud[0]') -m str {audience} }}
  http-request set-header X-Auth-Subject %[var(txn.token),jwt_payload_query('$.sub')]
  http-request del-header Authorization
  default_backend application
backend application
  server application 127.0.0.1:{upstream}
"""


class Field:
    """The application, the issuer, and the proxies that are compared."""

    def __init__(self, rig: Rig, **issuer_settings: object) -> None:
        self.rig = rig
        (rig.folder / "large").write_bytes(os.urandom(LARGE_BYTES))
        # `return` would answer before the body had arrived, so an upload is answered by a second hop.
        sink = rig.nginx("location / { return 200; }").wait(SMALL)
        self.application = rig.nginx(
            "client_max_body_size 0; location / { return 200 '{\"report\":\"daily\"}'; } "
            f"location /reports/large {{ alias {rig.folder}/large; sendfile on; }} "
            f"location /reports/stream {{ alias {rig.folder}/large; limit_rate 1k; }} "
            f"location /reports/upload {{ client_body_buffer_size {2 * LARGE_BYTES}; proxy_pass {sink.url}; "
            "proxy_pass_request_body off; proxy_set_header Content-Length ''; }").wait(SMALL)

        # One account both calls and guards, which changes nothing that is measured.
        account = "system:serviceaccount:shop:web"
        entry, identity = rig.cluster_identity(account)
        trust = {"issuers": [{**entry, "for_services": {"sub": account}}],
                 "services": [{"name": SERVICE, "guards": [account], "allow": [
                     {"subjects": [account], "requests": ["GET /reports/*", "POST *"]}]}]}
        port = free_port()
        self.issuer = rig.key_proxy(port=port, TOKEN_ISSUER=f"http://127.0.0.1:{port}", TOKEN_TTL="12h",
                                    TRUST_FILE=rig.file("trust.json", json.dumps(trust)), **issuer_settings)
        self.identity_file = rig.file("identity", identity)
        ask = form("/token", grant_type="urn:ietf:params:oauth:grant-type:token-exchange",
                   subject_token_type="urn:ietf:params:oauth:token-type:jwt", subject_token=identity,
                   audience=f"svc://{SERVICE}")
        self.token, self._other = (json.loads(self.issuer.wait(ask).send(ask))["access_token"] for _ in "ab")
        self.pool = rig.pool([self.token])

    def judging(self, server: Server) -> Server:
        """A proxy that admitted everything would be quick too."""
        server.wait(SMALL, Authorization=f"Bearer {self.token}")
        forged = f"{self.token.rpartition('.')[0]}.{self._other.rpartition('.')[2]}"
        try:
            server.send(SMALL, Authorization=f"Bearer {forged}")
        except urllib.error.HTTPError as refusal:
            if refusal.code in (401, 403):
                return server
        raise SystemExit(f"{server.process.args} did not refuse a wrong signature")

    def guard(self, **settings: str) -> Server:
        port = free_port()
        return self.judging(self.rig.start(port, [BINARY], {
            "ISSUER_URL": self.issuer.url, "OAUTH_IDENTITY_FILE": str(self.identity_file),
            "GUARD_SERVICE": SERVICE, "GUARD_ADDR": f"127.0.0.1:{port}",
            "GUARD_UPSTREAM": self.application.url, **settings}))

    def nginx(self, upstream: Server | None = None, scheme: str = "http", more: str = "",
              options: str = "") -> Server:
        """It streams as the guard does, with buffers of 64 KiB: its default of 4 KiB would flatter us."""
        return self.rig.nginx(
            f"client_max_body_size 0; client_body_buffer_size 64k; {more} "
            f"location / {{ proxy_pass {scheme}://application; proxy_http_version 1.1; "
            "proxy_set_header Connection ''; proxy_buffering off; proxy_request_buffering off; "
            "proxy_buffer_size 64k; proxy_buffers 4 64k; }",
            f"upstream application {{ server 127.0.0.1:{(upstream or self.application).port}; keepalive 64; "
            "keepalive_requests 100000000; }", options)

    def haproxy(self) -> Server:
        port, key = free_port(), self.rig.folder / "public.pem"
        subprocess.run(["openssl", "pkey", "-in", self.rig.folder / "key-ES256.pem", "-pubout", "-out", key],
                       check=True)
        config = self.rig.file("haproxy.cfg", HAPROXY_CONFIG.format(
            port=port, key=key, issuer=f"{self.issuer.url}/services", audience=f"svc://{SERVICE}",
            upstream=self.application.port))
        return self.judging(self.rig.start(port, ["haproxy", "-db", "-f", config]))

    def oauth2_proxy(self) -> Server:
        port = free_port()
        return self.judging(self.rig.start(port, [
            "oauth2-proxy", f"--http-address=127.0.0.1:{port}", "--provider=oidc",
            f"--oidc-issuer-url={self.issuer.url}/services", f"--client-id=svc://{SERVICE}",
            "--client-secret=unused", f"--cookie-secret={secrets.token_hex(16)}", "--email-domain=*",
            f"--upstream={self.application.url}", "--skip-jwt-bearer-tokens", "--request-logging=false",
            "--auth-logging=false"], self.rig.plain_environment))


def guard(rig: Rig) -> Round:
    """Small and 8 MiB bodies through a guard, nginx with no check, HAProxy's jwt_verify and oauth2-proxy."""
    field = Field(rig)
    proxies = {"guard": field.guard(), "nginx": field.nginx().wait(SMALL), "HAProxy": field.haproxy(),
               "oauth2-proxy": field.oauth2_proxy()}
    idle = {f"{name}: anonymous memory when idle, MiB": server.mebibytes("RssAnon")
            for name, server in proxies.items()}
    large = {"download": Call("/reports/large", method="GET"),
             "upload": Call("/reports/upload", "x" * LARGE_BYTES)}

    def measure() -> dict[str, float]:
        runs = {name: rig.load(server, SMALL, pool=field.pool) for name, server in proxies.items()}
        figures = {f"{name}: CPU per small request, us": run.cpu_us for name, run in runs.items()}
        figures |= {f"{name}: latency p99, ms": run.p99_ms for name, run in runs.items()}
        figures["RATIO our CPU per small request to nginx's"] = runs["guard"].cpu_us / runs["nginx"].cpu_us
        figures |= {f"{name}: CPU per small {kind}, us": rig.load(proxies[name], call, pool=field.pool).cpu_us
                    for kind, call in POSTS.items() for name in ("guard", "nginx")}
        for way, call in large.items():
            # Few callers, since the CPU spent on bodies that the end of a run cuts short is counted too.
            rates = {name: LARGE_BYTES / rig.load(server, call, 2, field.pool).cpu_us
                     for name, server in proxies.items()}
            figures |= {f"{name}: {way}, MB a CPU-second": rate for name, rate in rates.items()}
            figures[f"RATIO our {way} a CPU-second to nginx's"] = rates["guard"] / rates["nginx"]
        return figures | idle | {f"{name}: anonymous memory after load, MiB": server.mebibytes("RssAnon")
                                 for name, server in proxies.items()}
    return measure


def nginx_pair(field: Field) -> tuple[Server, Server]:
    """With what we use: TLS 1.3, a P-256 certificate that is verified, and kept connections."""
    key, certificate = field.rig.folder / "key-ES256.pem", field.rig.folder / "nginx.pem"
    subprocess.run(["openssl", "req", "-x509", "-key", key, "-subj", "/CN=application", "-out", certificate],
                   check=True)
    back = field.nginx(options=" ssl", more=(
        f"ssl_protocols TLSv1.3; ssl_certificate {certificate}; ssl_certificate_key {key};"))
    front = field.nginx(back, "https", (
        f"proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on; proxy_ssl_trusted_certificate {certificate};"))
    return front.wait(SMALL), back


def memory_with_streams(guard: Server, token: str, ca_file: str) -> float:
    tls = ssl.create_default_context(cafile=ca_file)
    request = f"GET /reports/stream HTTP/1.1\r\nHost: reports\r\nAuthorization: Bearer {token}\r\n\r\n"
    with contextlib.ExitStack() as stack:
        for _ in range(1000):
            plain = socket.create_connection(("127.0.0.1", guard.port), 10)
            stream = stack.enter_context(tls.wrap_socket(plain, server_hostname="reports.finance.svc"))
            stream.sendall(request.encode())
            if not stream.recv(4096).startswith(b"HTTP/1.1 200"):
                raise SystemExit("a stream was refused")
        return guard.mebibytes("VmRSS")


def probe_in_flood(rig: Rig, guard: Server, probe_port: int) -> float:
    """256 callers with no token make a new TLS connection for each request."""
    with subprocess.Popen(["wrk", "-t1", "-c256", f"-d{rig.seconds}s", "-HConnection: close",
                           f"https://127.0.0.1:{guard.port}/"], stdout=subprocess.DEVNULL):
        return rig.load(Server(guard.process, probe_port, guard.log), Call("/livez", method="GET"), 1).p99_ms


def encrypted(rig: Rig) -> Round:
    """A forward and a guard with TLS between them, beside two nginx with TLS between them and no check."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    secure, local, probes = free_port(), free_port(), free_port()
    field = Field(rig, CA_STORE=rig.folder / "ca.json", SECURE_ADDR=f"127.0.0.1:{secure}",
                  SECURE_NAMES="127.0.0.1")
    root = Call("/ca.pem", method="GET")
    sidecar = {"ISSUER_URL": f"https://127.0.0.1:{secure}", "OAUTH_IDENTITY_FILE": str(field.identity_file),
               "OAUTH_CA_FILE": str(rig.file("ca.pem", field.issuer.wait(root).send(root).decode()))}
    back, crowded = field.guard(**sidecar), field.guard(**sidecar, PROBE_ADDR=f"127.0.0.1:{probes}")
    forwards = [{"listen": f"127.0.0.1:{local}", "service": SERVICE, "url": f"https://127.0.0.1:{back.port}"}]
    front = rig.start(local, [BINARY], {**sidecar, "FORWARDS": json.dumps(forwards)}).wait(SMALL)
    streams = memory_with_streams(crowded, field.token, sidecar["OAUTH_CA_FILE"])
    pairs = {"forward and guard": (front, back), "two nginx": nginx_pair(field)}
    calls = {"small request": (SMALL, 32), "8 MiB download": (Call("/reports/large", method="GET"), 2)}

    def measure() -> dict[str, float]:
        figures = {}
        for kind, (call, callers) in calls.items():
            costs = [rig.load(first, call, callers, behind=second).cpu_us for first, second in pairs.values()]
            figures |= {f"{name}: CPU per {kind}, us": cost for name, cost in zip(pairs, costs)}
            figures[f"RATIO our CPU per {kind} to nginx's"] = costs[0] / costs[1]
        return figures | {"forward: anonymous memory after load, MiB": front.mebibytes("RssAnon"),
                          "guard: anonymous memory after load, MiB": back.mebibytes("RssAnon"),
                          "guard: resident memory with 1,000 TLS streams, MiB": streams,
                          "guard: /livez p99 in a flood of handshakes, ms":
                              probe_in_flood(rig, crowded, probes)}
    return measure
