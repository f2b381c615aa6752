"""Real gateways, each run with the configuration that docs/gates.md prints."""

import os
import re
import subprocess

from .client import Connection, accepts_connections
from .manual import printed
from .support import PATIENCE, ReservedPort, require_program, wait_for


def nginx(directory, site):
    (directory / "reports.conf").write_text(site)
    paths = "".join(f"{kind}_temp_path {kind};" for kind in "client_body proxy fastcgi scgi uwsgi".split())
    # One process, since root's workers would run as nobody, who cannot enter the directory.
    (directory / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}"
        f"http {{ access_log off; {paths} include reports.conf; }}")
    return ["-p", directory, "-c", directory / "nginx.conf"]


def traefik(directory, static, dynamic):
    (directory / "traefik.yml").write_text(static.replace("/etc/traefik", str(directory)))
    (directory / "reports.yml").write_text(dynamic)
    return [f"--configFile={directory}/traefik.yml"]


def caddy(directory, caddyfile):
    (directory / "Caddyfile").write_text(caddyfile)
    return ["run", "--config", directory / "Caddyfile"]


GATEWAYS = {"nginx": nginx, "Traefik": traefik, "Caddy": caddy}


class Gateway:
    """Asks `proxy` about each request, and passes those admitted to `backend`.

    `adapt` changes the last of the printed files, as the page says to.
    """

    def __init__(self, name, directory, proxy, backend, adapt=str, wrapper=()):
        program = require_program(name.lower())
        self.name, self._port = name, ReservedPort()
        self.url = f"http://{self._port.address}"
        ports = {"8000": self._port.number, "8080": proxy.url.rpartition(":")[2], "9000": backend.port.number}
        *blocks, last = printed("gates.md", name)
        files = [re.sub(r":(8000|8080|9000)\b", lambda match: f":{ports[match[1]]}", block)
                 for block in (*blocks, adapt(last))]
        directory.mkdir()
        self._log_path = directory / "log"
        with open(self._log_path, "wb") as log:
            self._process = subprocess.Popen(
                [*wrapper, program, *GATEWAYS[name](directory, *files)], cwd=directory,
                env={"HOME": str(directory), "PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def ready(self):
        def routes():  # Traefik listens before it has read its routes
            assert self._process.poll() is None, self._log_path.read_text()
            return accepts_connections(self.url) and self.request(None).status != 404
        wait_for(routes, f"{self.name} to start")
        return self

    def request(self, token, method="GET", target="/", body=None, headers=None):
        shown = {"Authorization": f"Bearer {token}"} if token else {}
        with Connection(self.url) as connection:
            return connection.request(method, target, body, {**shown, **(headers or {})})

    def close(self):
        self._process.kill()
        self._process.wait(PATIENCE)
        self._port.close()
        print(self._log_path.read_text()[-4000:])  # pytest shows it if the test failed
