"""Servers on loopback, load from wrk, and what the kernel says that it cost."""

import contextlib
import itertools
import json
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("TOKEN_ISSUER_PROXY") or ROOT / "build/release/token-issuer-proxy"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))

WRK_SCRIPT = """
wrk.method = [[{method}]]
wrk.body = {body}
wrk.headers["Content-Type"] = [[{content_type}]]
function done(summary, latency)
  local e = summary.errors
  print(string.format('[%d,%d,%d,%d,%d]', summary.requests, e.connect + e.read + e.write + e.status,
                      summary.duration, latency:percentile(50), latency:percentile(99)))
end
"""

# Added to that for a Pool.
WRK_POOL_SCRIPT = """
local requests, at = {{}}, {start}
function init()
  for token in io.lines([[{file}]]) do
    wrk.headers["Authorization"] = "Bearer " .. token
    requests[#requests + 1] = wrk.format()
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
"""

KEY_OPTIONS = {"ES256": ["EC", "-pkeyopt", "ec_paramgen_curve:P-256"],
               "RS256": ["RSA", "-pkeyopt", "rsa_keygen_bits:2048"]}

NGINX_CONFIG = """
daemon off; master_process off; pid {folder}/{port}.pid; error_log stderr warn;
events {{ worker_connections 2048; }}
http {{
  access_log off; keepalive_requests 100000000;
  client_body_temp_path {folder}; proxy_temp_path {folder};
  fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
  {upstream}
  server {{ listen 127.0.0.1:{port}{options}; default_type application/json; {locations} }}
}}
"""


@dataclass
class Call:
    path: str
    body: str | None = None
    content_type: str = "application/json"
    method: str = "POST"


def form(path: str, **fields: str) -> Call:
    return Call(path, urllib.parse.urlencode(fields), "application/x-www-form-urlencoded")


MINT = Call("/v1/admin/keys")
CLUSTER = "https://kubernetes.default.svc.cluster.local"
Round = Callable[[], dict[str, float]]


@dataclass
class Pool:
    """Bearer tokens, one a line, which are shown in turn. Each run goes on where the last one stopped."""
    file: Path
    size: int
    shown: int = 0


@dataclass
class Run:
    requests: int
    rate: float
    cpu_us: float  # the server's, per request
    p50_ms: float
    p99_ms: float


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def receive_body(caller: socket.socket) -> bytes:
    reply = b""
    while more := caller.recv(65536):
        reply += more
        head, ended, body = reply.partition(b"\r\n\r\n")
        if ended and not head.startswith(b"HTTP/1.1 2"):
            break
        if ended and len(body) == int(re.search(rb"\nContent-Length: (\d+)", head)[1]):
            return body
    raise SystemExit(f"a request failed: {reply!r}")


class Server:
    def __init__(self, process: subprocess.Popen, port: int, log: Path) -> None:
        self.process, self.port, self.log = process, port, log
        self.url = f"http://127.0.0.1:{port}"

    def send(self, call: Call, **headers: str) -> bytes:
        request = urllib.request.Request(self.url + call.path, call.body.encode() if call.body else None,
                                         {"Content-Type": call.content_type, **headers}, method=call.method)
        with OPENER.open(request, timeout=10) as reply:
            return reply.read()

    def send_each(self, call: Call, tokens: list[str | None]) -> list[bytes]:
        """The bodies of one bodiless call for each bearer token. Unlike wrk, it sends each exactly once."""
        start = f"{call.method} {call.path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 0\r\n"
        bodies = []
        with contextlib.ExitStack() as stack:
            sockets = [stack.enter_context(socket.create_connection(("127.0.0.1", self.port), 10))
                       for _ in range(32)]
            for at in range(0, len(tokens), len(sockets)):
                turn = list(zip(sockets, tokens[at:at + len(sockets)]))
                for caller, token in turn:
                    shown = f"Authorization: Bearer {token}\r\n" if token else ""
                    caller.sendall(f"{start}{shown}\r\n".encode())
                bodies += [receive_body(caller) for caller, _ in turn]
        return bodies

    def wait(self, call: Call, **headers: str) -> "Server":
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(urllib.error.URLError, ConnectionError):
                self.send(call, **headers)
                return self
            time.sleep(0.001)
        raise SystemExit(f"{self.process.args} never answered {call.path}:\n{self.log.read_text()[-2000:]}")

    def cpu_seconds(self) -> float:
        """Of all its threads, to the nanosecond. The id is the one that clock_getcpuclockid(3) gives."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def mebibytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"\n{field}:")[2].split()[0]) / 1024


class Rig(contextlib.ExitStack):
    """Owns a temporary folder and the servers that it starts."""

    def __init__(self, seconds: int) -> None:
        super().__init__()
        self.seconds = seconds
        self._numbers = itertools.count()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.plain_environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}

    def file(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def start(self, port: int, command: list, environment: dict | None = None) -> Server:
        log = self.folder / f"{port}.log"
        with open(log, "ab") as output:
            process = self.enter_context(
                subprocess.Popen(command, env=environment, stdout=output, stderr=output))
        self.callback(process.terminate)
        return Server(process, port, log)

    def pool(self, tokens: list[str]) -> Pool:
        return Pool(self.file(f"pool-{next(self._numbers)}", "\n".join(tokens)), len(tokens))

    def vault(self) -> Server:
        """In memory, with the root token "root"."""
        port = free_port()
        vault = self.start(port, ["vault", "server", "-dev", "-dev-root-token-id=root", "-log-level=warn",
                                  f"-dev-listen-address=127.0.0.1:{port}"], self.plain_environment)
        while "Root Token" not in vault.wait(Call("/v1/sys/health", method="GET")).log.read_text():
            time.sleep(0.1)
        return vault

    def cluster_identity(self, subject: str, **claims: object) -> tuple[dict, str]:
        """An issuer's entry for the trust file, and an RS256 token of it like a pod's."""
        private = rsa.generate_private_key(65537, 2048)
        jwk = {**json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(private.public_key())), "kid": "k"}
        keys = self.file(f"keys-{next(self._numbers)}.json", json.dumps({"keys": [jwk]}))
        claims = {"iss": CLUSTER, "aud": ["token-issuer"], "exp": int(time.time()) + 86400, "sub": subject,
                  **claims}
        return ({"url": CLUSTER, "audiences": ["token-issuer"], "jwks_file": str(keys)},
                jwt.encode(claims, private, "RS256", {"kid": "k"}))

    def pod_and_trust_file(self) -> tuple[str, Path]:
        """A token with the claims that Kubernetes gives a pod, and a trust file that grants it `read`."""
        names = {part: {"name": f"{part}-name", "uid": str(uuid.uuid4())}
                 for part in ("node", "pod", "serviceaccount")}
        issuer, token = self.cluster_identity(
            "system:serviceaccount:shop:web", iat=int(time.time()), nbf=int(time.time()),
            jti=str(uuid.uuid4()), **{"kubernetes.io": {"namespace": "shop", **names}})
        rule = {"issuer": CLUSTER, "claims": {"sub": "system:serviceaccount:shop:*"}, "scopes": ["read"]}
        trust = json.dumps({"issuers": [issuer], "rules": [rule]})
        return token, self.file(f"trust-{next(self._numbers)}.json", trust)

    def proxy(self, port: int = 0, **settings: object) -> Server:
        """With the audit log on and written to a file."""
        port = port or free_port()
        metadata = self.file("service.json", '{"service_id":"api","audience_service_ids":["api"]}')
        settings = {"LISTEN_ADDR": f"127.0.0.1:{port}", "RATE_LIMIT": 0, "SERVICE_METADATA_FILE": metadata,
                    "TOKEN_ISSUER": "https://issuer.example", **settings}
        return self.start(port, [BINARY], {name: str(value) for name, value in settings.items()})

    def key_proxy(self, algorithm: str = "ES256", key_name: str = "key", **settings: object) -> Server:
        key = self.folder / f"{key_name}-{algorithm}.pem"
        if not key.exists():
            subprocess.run(["openssl", "genpkey", "-algorithm", *KEY_OPTIONS[algorithm], "-out", key],
                           check=True, capture_output=True)
        return self.proxy(SIGNING_KEY_FILE=key, **settings)

    def nginx(self, locations: str, upstream: str = "", options: str = "") -> Server:
        port = free_port()
        config = NGINX_CONFIG.format(folder=self.folder, port=port, locations=locations, upstream=upstream,
                                     options=options)
        return self.start(port, ["nginx", "-e", "stderr", "-c", self.file(f"{port}.conf", config)])

    def load(self, server: Server, call: Call, callers: int = 32, pool: Pool | None = None,
             behind: Server | None = None) -> Run:
        """The CPU is that of `server`, and of the one `behind` it."""
        counted = [server, behind] if behind else [server]
        tokens = WRK_POOL_SCRIPT.format(file=pool.file, start=pool.shown % pool.size) if pool else ""
        script = self.file(f"{server.port}-{call.method}.lua", WRK_SCRIPT.format(
            method=call.method, body=f"[==[{call.body}]==]" if call.body else "nil",
            content_type=call.content_type) + tokens)
        os.truncate(server.log, 0)
        before = sum(each.cpu_seconds() for each in counted)
        output = subprocess.check_output(
            ["wrk", "-t1", f"-c{callers}", f"-d{self.seconds}s", "-s", script, server.url + call.path])
        cpu = sum(each.cpu_seconds() for each in counted) - before
        requests, failures, microseconds, p50, p99 = json.loads(output.splitlines()[-1])
        if failures or not requests:
            raise SystemExit(f"{failures} of {requests} requests to {call.path} failed")
        if pool:
            pool.shown += requests + callers + 1  # with those in flight, and one that wrk only inspects
        return Run(requests, requests / microseconds * 1e6, cpu / requests * 1e6, p50 / 1e3, p99 / 1e3)
