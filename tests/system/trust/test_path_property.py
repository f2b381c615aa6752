"""No path that a pattern admits is read as a path outside that pattern by nginx, Node or Python."""

import http.server
import random
import re
import socket
import subprocess
import threading
from urllib.parse import unquote, urljoin

import pytest

from harness.client import accepts_connections
from harness.gateways import nginx
from harness.services import service
from harness.support import PATIENCE, ReservedPort, require_program, wait_for

# Each pattern has a method to itself, so that an admission says which pattern it was.
PATTERNS = {"GET": ("/pub/*", rb"/pub/.*"), "POST": ("/pub/*/name", rb"/pub/[^/]+/name"),
            "PUT": ("/*/pub/*", rb"/[^/]+/pub/.*")}
PLAIN = [b"a", b"name", b"pub", b"admin", b".a", b"%41", b"%C3%A9", b"a;b", b"%20a", b"+", b":", b"@"]
TRICKY = [b"/", b"/", b".", b"..", b"/../", b"/../../", b"%2e", b"%2E%2e", b"%2f", b"%2f..%2f", b"\\",
          b"\\..\\", b"%5c", b";", b"%3b", b"%20", b"?", b"#", b"%3f", b"%23", b"%", b"%25", b"%252e", b"%00",
          b"%09", b"%0a", b"%c0%ae", b"%u002e", b"%ef%bc%8f", b"\xc3\xa9", b"\xa0", b"\x85"]

# Each server answers with the paths that its usual functions make of the target, with a NUL between them.
NODE = """
const path = require("path"), url = require("url"), { unescape } = require("querystring");
require("http").createServer((request, reply) => {
  try {
    new URL(request.url, "http://app.test"), url.parse(request.url);
  } catch {
    return reply.writeHead(400).end();
  }
  const old = unescape(url.parse(request.url).pathname);
  const modern = unescape(new URL(request.url, "http://app.test").pathname);
  const windows = path.win32.normalize(old).replaceAll("\\\\", "/");
  reply.end([old, modern, path.posix.normalize(old), path.posix.normalize(modern), windows].join("\\0"));
}).listen(process.argv[1], "127.0.0.1");
"""


class Files(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        joined = unquote(urljoin("http://app.test/", self.path).partition("?")[0])
        paths = [self.translate_path(self.path).removeprefix(self.directory),
                 joined.removeprefix("http://app.test")]
        self.send_response(200)
        self.end_headers()
        self.wfile.write("\0".join(paths).encode(errors="replace"))

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(params=["nginx", "node", "python"])
def server(request, own, tmp_path):
    """Its port."""
    if request.param == "python":
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files) as python:
            threading.Thread(target=python.serve_forever, args=[0.01]).start()
            yield python.server_port
            python.shutdown()
        return
    port = own(ReservedPort())
    site = f"server {{ listen {port.address}; return 200 $uri; }}"
    arguments = nginx(tmp_path, site) if request.param == "nginx" else ["-e", NODE, str(port.number)]
    with subprocess.Popen([require_program(request.param), *arguments]) as process:
        try:
            wait_for(lambda: accepts_connections(f"http://{port.address}"), request.param)
            yield port.number
        finally:
            process.terminate()


def targets(seed, count):
    chance = random.Random(seed)

    def filler(_):
        return b"".join(chance.choice(chance.choice([PLAIN, TRICKY])) for _ in range(chance.randint(0, 4)))
    for _ in range(count):
        method = chance.choice(list(PATTERNS))
        yield method, re.sub(rb"\*", filler, PATTERNS[method][0].encode())


def stays_inside(port, method, target):
    """None if it is refused."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
        client.sendall(b"%s %s HTTP/1.0\r\nHost: app.test\r\n\r\n" % (method.encode(), target))
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    if head[9:12] != b"200":
        return None
    return all(re.fullmatch(PATTERNS[method][1], path, re.DOTALL) for path in body.split(b"\0"))


@pytest.mark.slow
def test_an_admitted_path_stays_inside_its_pattern(platform, server):
    requests = [f"{method} {pattern}" for method, (pattern, _) in PATTERNS.items()]
    platform.start(service({"anonymous": True, "requests": requests}))
    guard = platform.guard(f"http://127.0.0.1:{server}")
    sample = list(targets(seed=1, count=1500))
    outcomes = [stays_inside(guard.port, *each) for each in sample]
    assert [each for each, inside in zip(sample, outcomes) if inside is False] == []
    assert outcomes.count(True) > 200
    # The sample has teeth: without the guard, this server does leave the patterns.
    assert [stays_inside(server, *each) for each in sample[:300]].count(False) > 20
