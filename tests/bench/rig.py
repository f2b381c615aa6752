"""Servers on loopback, load from wrk, and what the kernel says that it cost."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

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

NGINX_CONFIG = """
daemon off; master_process off; pid {folder}/{port}.pid; error_log stderr warn;
events {{ worker_connections 1024; }}
http {{
  access_log off; keepalive_requests 100000000;
  client_body_temp_path {folder}; proxy_temp_path {folder};
  fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
  {upstream}
  server {{ listen 127.0.0.1:{port}; default_type application/json; {locations} }}
}}
"""


@dataclass
class Call:
    path: str
    body: str | None = None
    content_type: str = "application/json"
    method: str = "POST"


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


class Server:
    def __init__(self, process: subprocess.Popen, port: int, log: Path) -> None:
        self.process, self.port, self.log = process, port, log
        self.url = f"http://127.0.0.1:{port}"

    def send(self, call: Call, **headers: str) -> bytes:
        request = urllib.request.Request(self.url + call.path, call.body.encode() if call.body else None,
                                         {"Content-Type": call.content_type, **headers}, method=call.method)
        with OPENER.open(request, timeout=10) as reply:
            return reply.read()

    def wait(self, call: Call) -> "Server":
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(urllib.error.URLError, ConnectionError):
                self.send(call)
                return self
            time.sleep(0.001)
        raise SystemExit(f"{self.process.args} never answered {call.path}:\n{self.log.read_text()[-2000:]}")

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def mebibytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"\n{field}:")[2].split()[0]) / 1024


class Rig(contextlib.ExitStack):
    """Owns a temporary folder and the servers that it starts."""

    def __init__(self, seconds: int) -> None:
        super().__init__()
        self.seconds = seconds
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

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

    def proxy(self, **settings: object) -> Server:
        """With the audit log on and written to a file."""
        port = free_port()
        metadata = self.file("service.json", '{"service_id":"api","audience_service_ids":["api"]}')
        settings = {"LISTEN_ADDR": f"127.0.0.1:{port}", "RATE_LIMIT": 0, "SERVICE_METADATA_FILE": metadata,
                    "TOKEN_ISSUER": "https://issuer.example", **settings}
        return self.start(port, [BINARY], {name: str(value) for name, value in settings.items()})

    def nginx(self, locations: str, upstream: str = "") -> Server:
        port = free_port()
        config = NGINX_CONFIG.format(folder=self.folder, port=port, locations=locations, upstream=upstream)
        return self.start(port, ["nginx", "-e", "stderr", "-c", self.file(f"{port}.conf", config)])

    def load(self, server: Server, call: Call, callers: int = 32) -> Run:
        script = self.file(f"{call.method}.lua", WRK_SCRIPT.format(
            method=call.method, body=f"[==[{call.body}]==]" if call.body else "nil",
            content_type=call.content_type))
        os.truncate(server.log, 0)
        before = server.cpu_seconds()
        output = subprocess.check_output(
            ["wrk", "-t1", f"-c{callers}", f"-d{self.seconds}s", "-s", script, server.url + call.path])
        cpu = server.cpu_seconds() - before
        requests, failures, microseconds, p50, p99 = json.loads(output.splitlines()[-1])
        if failures or not requests:
            raise SystemExit(f"{failures} of {requests} requests to {call.path} failed")
        return Run(requests, requests / microseconds * 1e6, cpu / requests * 1e6, p50 / 1e3, p99 / 1e3)
