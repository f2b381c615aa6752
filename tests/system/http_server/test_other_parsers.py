"""Our parser beside Node's and nginx's: whatever we accept, they refuse, or split at the same bytes."""

import json
import os
import random
import re
import socket
import subprocess

import pytest

from harness.client import accepts_connections
from harness.gateways import nginx
from harness.node import node_command, run_node
from harness.proxy import BINARY
from harness.support import PATIENCE, ROOT, ReservedPort, require_program, wait_for

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("PARSER_SEED", 1))
STREAMS = int(os.environ.get("PARSER_STREAMS", 3000))
LAST = b"GET /last HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
SMUGGLED = b"GET /smuggled HTTP/1.1\r\nHost: x\r\n\r\n"
NOISE = [b"", b"\r", b"\n", b"\r\n", b"\r\n ", b" ", b"\t", b"\0", b"\x0b", b"\x7f", b"\xa0", b":", b";",
         b",", b'"', b"0", b"1", b"f", b"+", b"-", b"0x", b"_", b";a=b", b"chunked", b", chunked",
         b"HTTP/1.0", b"Content-Length: 3\r\n", b"Transfer-Encoding: chunked\r\n", b"0\r\n\r\n"]

# It says what it saw. Behind nginx, that is what nginx saw.
NODE_SERVER = """
import http from "node:http";
http.createServer({requireHostHeader: false}, async (request, reply) => {
  const body = await request.toArray().then(Buffer.concat, () => null);
  const line = request.headers["x-first-line"] ?? `${request.method} ${request.url}`;
  if (body)
    reply.setHeader("X-Seen", `${Buffer.from(line, "latin1").toString("hex")}/${body.toString("hex")}`).end();
}).listen(process.env.PORT, "127.0.0.1");
"""
NGINX_SITE = """
upstream node {{ server 127.0.0.1:{node}; keepalive 2; }}
server {{ listen 127.0.0.1:{port}; error_log stderr crit; location / {{
  set $node node; proxy_pass http://$node/; proxy_method POST; proxy_pass_request_headers off;
  proxy_http_version 1.1; proxy_set_header Connection "";
  proxy_set_header X-First-Line "$request_method $request_uri";
}} }}
"""
NODE_CLIENT = """
import fs from "node:fs";
import http from "node:http";
import {Duplex} from "node:stream";
const read = (data) => new Promise((resolve) => {
  const socket = new Duplex({read() {}, write(chunk, encoding, done) { done(); }});
  const refuse = () => resolve(null);
  http.get({createConnection: () => socket}, (reply) => reply.toArray().then(
    (pieces) => resolve([reply.statusCode, Buffer.concat(pieces).toString("hex")]), refuse))
    .on("error", refuse).on("finish", () => { socket.push(data); socket.push(null); });
});
const results = [];
for (const path of JSON.parse(fs.readFileSync(process.env.PATHS)))
  results.push(await read(fs.readFileSync(path)));
console.log(JSON.stringify(results));
"""


def message(rng, first_line):
    fields = [b"Host: x", *rng.sample([b"Accept: */*", b"X-Empty:", b"Connection: keep-alive"], 2)]
    body, framing = rng.choice([b"", b"{}", b"0\r\n\r\n", SMUGGLED, rng.randbytes(20)]), rng.randrange(5)
    if framing < 2:
        fields.append(rng.choice([b"Content-Length: %d", b"content-length:%03d "]) % len(body))
    elif framing < 4:
        fields.append(rng.choice([b"Transfer-Encoding: chunked", b"TRANSFER-ENCODING:  Chunked "]))
        size, extension = rng.randint(1, 40), rng.choice([b"", b"", b";a", b";a=b"])
        body = b"".join(b"%x%s\r\n%s\r\n" % (len(body[at:at + size]), extension, body[at:at + size])
                        for at in range(0, len(body), size))
        body += rng.choice([b"0\r\n\r\n", b"00\r\nX: y\r\n\r\n"])
    else:
        body = b""
    rng.shuffle(fields)
    return (b"\n" if rng.random() < 0.05 else b"\r\n").join([first_line, *fields, b"", body])


def mutated(rng, data):
    """Most changes fall where a parser has something to decide."""
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
        edges = [found.start() + side for found in re.finditer(rb"[\r\n: \d]", data) for side in (0, 1)]
        at = rng.choice(edges) if rng.random() < 0.8 else rng.randrange(len(data))
        data = data[:at] + rng.choice(NOISE) + data[at + rng.choice([0, 0, 1, 2]):]
    return data


def read_by_us(kind, streams, directory):
    """Writes the streams to files. Returns those, and each one's whole messages: first line, body and end."""
    program = next(filter(os.path.exists, (build / "tests/unit/http/print_transcripts"
                                           for build in (BINARY.parent, ROOT / "build/test"))))
    paths = [directory / str(n) for n in range(len(streams))]
    for path, stream in zip(paths, streams):
        path.write_bytes(stream)
    printed = subprocess.check_output([program, kind, *(path.name for path in paths)], cwd=directory)
    return paths, [[(line, body.decode(), int(end)) for line, body, end in
                    re.findall(rb"(?m)^([^\r\n]*).*\n(\w*) ends at (\d+)$", transcript)]
                   for transcript in printed.split(b"\0")[:-1]]


@pytest.fixture(params=["Node", "nginx"])
def peer(request, own, tmp_path):
    """The port of a server that names each request, and its body, in a header of the reply."""
    node, front, processes = own(ReservedPort()), own(ReservedPort()), []
    processes.append(subprocess.Popen(node_command(tmp_path, NODE_SERVER), env={"PORT": str(node.number)}))
    site = NGINX_SITE.format(node=node.number, port=front.number)
    processes.append(subprocess.Popen([require_program("nginx"), *nginx(tmp_path, site)]))
    try:
        wait_for(lambda: all(accepts_connections(f"http://{each.address}") for each in (node, front)), "both")
        yield (node if request.param == "Node" else front).number
    finally:
        for process in processes:
            process.kill()
            process.wait()


def seen_by(port, stream):
    """For each final reply, the request that it answers, or None for a refusal. A peer that waits fails."""
    received = b""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(stream)
        try:
            while data := connection.recv(65536):
                received += data
        except ConnectionResetError:
            pass
        except TimeoutError:
            pytest.fail(f"the peer waits for more of {stream}")
    replies = [re.search(rb"X-Seen: (\w*)/(\w*)", each)
               for each in re.split(rb"HTTP/1.1 [2-5]\d\d ", received)[1:]]
    return [found and (bytes.fromhex(found[1].decode()), found[2].decode()) for found in replies]


def test_requests(peer, tmp_path):
    rng = random.Random(SEED)

    def request(n):
        method = rng.choice([b"GET", b"POST", b"PUT", b"HEAD"])
        return message(rng, b"%s /%d HTTP/1.%d" % (method, n, rng.random() > 0.1))
    streams = [mutated(rng, request(0) + request(1)) for _ in range(STREAMS)]
    agreed = 0
    for stream, messages in zip(streams, read_by_us("requests", streams, tmp_path)[1], strict=True):
        if messages:
            ours = [(line, body) for line, body, _ in messages] + [(b"GET /last", "")]
            theirs = seen_by(peer, stream[:messages[-1][2]] + LAST)
            assert all(seen in (None, expected) for seen, expected in zip(theirs, ours)), (stream, theirs)
            assert not any(theirs[len(ours):]), (stream, theirs)
            agreed += theirs == ours
    print(f"{agreed} of {STREAMS} streams were accepted whole by both")
    assert STREAMS / 5 < agreed < STREAMS * 0.9, "the streams are too wild or too tame to show much"


def test_replies(tmp_path):
    rng = random.Random(SEED)
    streams = [mutated(rng, message(rng, b"HTTP/1.1 %d Fine" % rng.choice([200, 200, 404, 204, 304])))
               for _ in range(STREAMS)]
    paths, ours = read_by_us("replies", streams, tmp_path)
    (tmp_path / "paths").write_text(json.dumps(list(map(str, paths))))
    agreed = 0
    nodes = run_node(tmp_path, NODE_CLIENT, PATHS=tmp_path / "paths")
    for stream, messages, theirs in zip(streams, ours, nodes, strict=True):
        final = [[int(line[:3]), body] for line, body, _ in messages if not line.startswith(b"1")]
        if final and theirs:
            assert final[0] == theirs, stream
            agreed += 1
    assert STREAMS / 5 < agreed < STREAMS * 0.9
