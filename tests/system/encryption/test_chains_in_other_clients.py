"""curl, Python, Node and Go verify the chains of the issuer and of a guard, each given one root."""

import os
import ssl
import subprocess

import pytest

from harness.node import run_node
from harness.services import service, strict_context
from harness.support import PATIENCE, require_program, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.libraries]

PATH = "/.well-known/jwks.json"  # the issuer has it, and the application answers any

NODE_CLIENT = """
import { readFileSync } from "node:fs";
import { get } from "node:https";

const { PORT, HOST, ROOT, TARGET } = process.env;
const servername = HOST === "127.0.0.1" ? undefined : HOST;
get({ host: "127.0.0.1", port: PORT, path: TARGET, servername, ca: readFileSync(ROOT), agent: false },
    (reply) => console.log(reply.resume().statusCode === 200))
  .on("error", (error) => {
    if (!/CERT|VERIFY/.test(error.code)) throw error;
    console.log(false);
  });
"""

GO_CLIENT = """
package main

import ("crypto/tls"; "crypto/x509"; "errors"; "fmt"; "os")

func main() {
    text, _ := os.ReadFile(os.Args[3])
    roots := x509.NewCertPool()
    if !roots.AppendCertsFromPEM(text) {
        panic("the root cannot be parsed")
    }
    _, err := tls.Dial("tcp", os.Args[1], &tls.Config{ServerName: os.Args[2], RootCAs: roots})
    if err != nil && !errors.As(err, &x509.UnknownAuthorityError{}) {
        panic(err)
    }
    fmt.Print(err == nil)
}
"""


@pytest.fixture
def clients(tmp_path):
    """By name, functions that say whether the client accepts an Endpoint. Any other failure is an error."""
    def curl(server, root):
        result = subprocess.run(
            [require_program("curl"), "-qsSf", "--cacert", root, "--capath", tmp_path / "none", "--resolve",
             f"{server.host}:{server.port}:127.0.0.1", f"https://{server.host}:{server.port}{PATH}"],
            env={}, capture_output=True, timeout=PATIENCE)
        assert result.returncode in (0, 60), result.stderr
        return result.returncode == 0

    def python(server, root):
        server.tls = strict_context(root)
        try:
            return server.get(PATH).status == 200
        except ssl.SSLCertVerificationError:
            return False

    def node(server, root):
        return run_node(tmp_path, NODE_CLIENT, PORT=str(server.port), HOST=server.host, ROOT=root,
                        TARGET=PATH)

    def go(server, root):
        command = [tmp_path / "client", server.address, server.host, root]
        return subprocess.check_output(command, timeout=PATIENCE) == b"true"

    # The user's build cache is kept, since the first build compiles Go's own library.
    (tmp_path / "client.go").write_text(GO_CLIENT)
    subprocess.run([require_program("go"), "build", "client.go"], cwd=tmp_path, check=True,
                   env={**os.environ, "CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOPROXY": "off"})
    return {client.__name__: client for client in (curl, python, node, go)}


def test_each_root_is_good_until_the_fifth_replacement_after_it(clients, platform, application, tmp_path):
    # With such short periods, the stores are read every second.
    platform.start_secure(service({"anonymous": True, "requests": ["*"]}), settings={
        "SIGNING_KEY_FILE": None, "KEY_STORE": tmp_path / "keys.json", "KEY_ROTATION": "6s",
        "TOKEN_TTL": "6s"})
    guard = platform.guard(application.url)
    servers = {"issuer": platform.secure, "guard": guard}
    roots = [platform.ca_file]

    def replace():
        roots.append(platform.replace_ca())
        wait_for(lambda: clients["python"](platform.secure, roots[-1]), "the issuer's new certificate")

    def verdicts(root):
        return {(name, role): accepts(server, root)
                for name, accepts in clients.items() for role, server in servers.items()}

    def expect(verdict, *of_roots):
        wait_for(lambda: clients["python"](servers["guard"], roots[-1]), "the guard's new certificate")
        for root in of_roots:
            assert [who for who, said in verdicts(root).items() if said != verdict] == [], roots.index(root)

    expect(True, roots[0])
    replace()
    expect(True, *roots)
    for _ in range(3):
        replace()
    expect(True, roots[0], roots[2], roots[4])

    # The first guard has only the first root, so it too can no longer verify the issuer.
    replace()
    servers["guard"] = platform.guard(application.url, OAUTH_CA_FILE=roots[1])
    expect(True, roots[1], roots[5])
    expect(False, roots[0])
