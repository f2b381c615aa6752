"""What a pod pays for keeping one token in one file."""

import json
import os
import subprocess
import time
from pathlib import Path

from harness.image import command_of, unpack
from rig import ROOT, Call, Rig, Round, Server, free_port

SPAN_SECONDS = int(os.environ.get("IDLE_SECONDS", 300))
SYSTEM_ROOTS = "etc/ssl/certs/ca-certificates.crt"


def vault_agent(rig: Rig, sink: Path) -> Server:
    """It logs in by AppRole, for a token of an hour like ours."""
    vault, root = rig.vault(), {"X-Vault-Token": "root"}
    role = "/v1/auth/approle/role/app"
    vault.send(Call("/v1/sys/auth/approle", '{"type":"approle"}'), **root)
    vault.send(Call(role, '{"token_ttl":"1h"}'), **root)
    role_id = json.loads(vault.send(Call(f"{role}/role-id", method="GET"), **root))["data"]["role_id"]
    secret_id = json.loads(vault.send(Call(f"{role}/secret-id", "{}"), **root))["data"]["secret_id"]
    config = rig.file("agent.hcl", f"""vault {{ address = "{vault.url}" }}
        auto_auth {{
          method "approle" {{ config = {{ role_id_file_path = "{rig.file("role-id", role_id)}",
                                         secret_id_file_path = "{rig.file("secret-id", secret_id)}" }} }}
          sink "file" {{ config = {{ path = "{sink}" }} }}
        }}""")
    return rig.start(free_port(), ["vault", "agent", f"-config={config}"], rig.plain_environment)


def wait_for_file(path: Path, writer: Server) -> None:
    deadline = time.monotonic() + 60
    while not (path.exists() and path.stat().st_size):
        if time.monotonic() > deadline:
            raise SystemExit(f"{writer.process.args} wrote no token:\n{writer.log.read_text()[-2000:]}")
        time.sleep(0.1)


def sidecar(rig: Rig) -> Round:
    """The image's keyless sidecar, idle for five minutes, beside `vault agent` with one file sink."""
    archive = rig.folder / "image.tar"
    subprocess.run([ROOT / "scripts/image", "localhost/token-issuer-proxy:bench", archive], check=True)
    image = unpack(archive, rig.folder / "image")
    certificate, key = rig.folder / "tls.crt", rig.folder / "tls.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=issuer",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    roots = rig.file("roots.pem", (image / SYSTEM_ROOTS).read_text() + certificate.read_text())
    identity, trust_file = rig.pod_and_trust_file()
    plain = rig.key_proxy(TRUST_FILE=trust_file).url
    secure = rig.key_proxy(TRUST_FILE=trust_file, TLS_CERT_FILE=certificate, TLS_KEY_FILE=key).url
    secure = secure.replace("http:", "https:")

    def ours(sink: Path, url: str, **more: object) -> Server:
        port = free_port()
        settings = {"OAUTH_TOKEN_URL": f"{url}/token", "TOKEN_FILE": sink, "LISTEN_ADDR": "none",
                    "OAUTH_IDENTITY_FILE": rig.file(f"identity-{port}", identity),
                    "PROBE_ADDR": f"127.0.0.1:{port}", **more}
        return rig.start(port, command_of(image), {name: str(value) for name, value in settings.items()})

    starters = {
        "ours": lambda sink: ours(sink, plain),
        "ours, https with a CA file": lambda sink: ours(sink, secure, OAUTH_CA_FILE=certificate),
        "ours, https with the image's CAs": lambda sink: ours(sink, secure, SSL_CERT_FILE=roots,
                                                              SSL_CERT_DIR=image / "etc/ssl/certs"),
        "vault agent": lambda sink: vault_agent(rig, sink),
    }
    servers = {}
    for number, (name, start) in enumerate(starters.items()):
        servers[name] = start(rig.folder / f"sink-{number}")
        wait_for_file(rig.folder / f"sink-{number}", servers[name])

    started = {name: server.cpu_seconds() for name, server in servers.items()}
    time.sleep(SPAN_SECONDS)
    found = {name: {"resident memory, MiB": server.mebibytes("VmRSS"),
                    "anonymous memory, MiB": server.mebibytes("RssAnon"),
                    "CPU to start, ms": started[name] * 1e3,
                    "CPU while idle, ms": (server.cpu_seconds() - started[name]) * 1e3}
             for name, server in servers.items()}
    figures = {f"{name}: {figure}": value for name in found for figure, value in found[name].items()}
    for figure, value in found["ours"].items():
        ratio = found["vault agent"][figure] / value
        figures[f"RATIO vault agent's to ours: {figure.partition(',')[0]}"] = ratio
    return lambda: figures
