"""Real servers behind a guard and their real clients behind a forward, set up as docs/recipes.md prints."""

import json
import random
import struct
from urllib.parse import quote

import pytest
import yaml

from harness.client import Connection
from harness.gateways import nginx
from harness.node import node_command, run_node
from harness.programs import HOST, Recipe
from harness.services import allow, service, subject_of
from harness.support import wait_for

pytestmark = pytest.mark.slow

MCP_SDK = "@modelcontextprotocol/sdk"

# `count` takes each step only once the client has answered the last, so an event held back stops it for good.
MCP_SERVER = """
import { randomUUID } from "node:crypto";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const server = new McpServer({ name: "tools", version: "1" });
let heard;
server.registerTool("count", {}, async ({ _meta: { progressToken }, sendNotification, requestInfo }) => {
  for (const progress of [1, 2, 3]) {
    const answer = new Promise((resolve) => { heard = resolve; });
    await sendNotification({ method: "notifications/progress", params: { progressToken, progress } });
    await answer;
  }
  return { content: [{ type: "text", text: requestInfo.headers["x-auth-subject"] }] };
});
server.registerTool("heard", {}, () => { heard(); return { content: [] }; });
server.registerTool("announce", {}, () => { server.sendToolListChanged(); return { content: [] }; });

const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
await server.connect(transport);
createMcpExpressApp().all("/mcp", (request, reply) => transport.handleRequest(request, reply, request.body))
  .listen(3000, "127.0.0.1");
"""
MCP_CLIENT = """
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

async function use(url) {
  const client = new Client({ name: "agent", version: "1" });
  const transport = new StreamableHTTPClientTransport(new URL(url + "/mcp"));
  await client.connect(transport);
  const steps = [], answers = [];
  const { content } = await client.callTool({ name: "count" }, undefined, {
    onprogress: ({ progress }) => { steps.push(progress); answers.push(client.callTool({ name: "heard" })); },
  });
  await Promise.all(answers);

  // This event comes on the stream that GET holds open, and is lost if that is not open yet.
  let announced = false;
  client.setNotificationHandler(ToolListChangedNotificationSchema, () => { announced = true; });
  while (!announced) await client.callTool({ name: "announce" });
  await transport.terminateSession();
  await client.close();
  return { steps, caller: content[0].text };
}
console.log(JSON.stringify([await use(process.env.STRANGER).catch((error) => error.code),
                            await use(process.env.CALLER)]));
"""

WS_SERVER = """
import { WebSocketServer } from "ws";

new WebSocketServer({ host: "127.0.0.1", port: process.env.PORT, perMessageDeflate: true })
  .on("connection", (socket, request) => {
    socket.send(request.headers["x-auth-subject"]);
    socket.on("message", (data, binary) => binary ? socket.send(data) : socket.close(4000, data));
  });
"""
WS_CLIENT = """
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { WebSocket } from "ws";

const [refusal] = await once(new WebSocket(process.env.READER), "error");
const socket = new WebSocket(process.env.CALLER, "chat");
const [greeting] = await once(socket, "message");
const sent = randomBytes(3 << 20);
socket.send(sent);
const [echo] = await once(socket, "message");
socket.ping();
await once(socket, "pong");
socket.send("goodbye");
const [code, reason] = await once(socket, "close");
console.log(JSON.stringify({
  refusal: refusal.message, greeting: `${greeting}`, echoed: sent.equals(echo), closed: [code, `${reason}`],
  agreed: [socket.protocol, socket.extensions],
}));
"""


def get(url, target):
    with Connection(url) as connection:
        return connection.request("GET", target, headers={"Connection": "close"})


def empty_model():
    """A GGUF file of version 3, with no tensors and one key."""
    def text(value):
        return struct.pack("<Q", len(value)) + value
    string = struct.pack("<I", 8)
    return b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + text(b"general.architecture") + string + text(b"llama")


@pytest.mark.private_network
class TestOllama:
    @pytest.fixture
    def recipe(self, platform, network, programs):
        programs.serve("http://127.0.0.1:11434", "ollama", "serve", OLLAMA_NO_CLOUD="1")
        return Recipe(platform, network, "Guard a model server")

    def test_one_caller_may_list_models_and_may_not_delete_one(self, recipe, programs):
        recipe.guard()
        user, admin = recipe.sidecar("shop/web"), recipe.sidecar("ai/admin", 9002)
        (programs.directory / "tiny.gguf").write_bytes(empty_model())
        (programs.directory / "Modelfile").write_text("FROM tiny.gguf\n")
        programs.run("ollama", "create", "tiny", OLLAMA_HOST=admin)

        assert "access_denied" in programs.run("ollama", "rm", "tiny", succeeds=False, OLLAMA_HOST=user)
        assert "tiny:latest" in programs.run("ollama", "list", OLLAMA_HOST=user)
        assert "llama" in programs.run("ollama", "show", "tiny", OLLAMA_HOST=user)

        programs.run("ollama", "rm", "tiny", OLLAMA_HOST=admin)
        assert "tiny" not in programs.run("ollama", "list", OLLAMA_HOST=user)

    def test_ollama_refuses_the_services_name_without_guard_host(self, recipe):
        recipe.guard(GUARD_HOST=None)
        reply = get(recipe.sidecar("shop/web"), "/api/tags")
        assert (reply.status, reply.body) == (403, b"")  # ours would give a reason


@pytest.mark.private_network
def test_mcp_events_arrive_as_they_are_sent(platform, network, programs, tmp_path):
    programs.serve("http://127.0.0.1:3000", *node_command(programs.directory, MCP_SERVER, MCP_SDK))
    recipe = Recipe(platform, network, "Guard an MCP server")
    recipe.guard()
    urls = {"CALLER": recipe.sidecar("shop/web"), "STRANGER": recipe.sidecar("shop/other", 9002)}
    assert run_node(tmp_path, MCP_CLIENT, MCP_SDK, **urls) == [
        403, {"steps": [1, 2, 3], "caller": subject_of("shop/web")}]


def test_a_websocket_needs_a_pattern_with_no_method(platform, programs, port, tmp_path):
    upstream = f"http://{port.address}"
    programs.serve(upstream, *node_command(programs.directory, WS_SERVER, "ws"), PORT=str(port.number))
    platform.start_secure(service(allow("shop/web", "/chat"), allow("shop/reader", "GET /chat")))
    guard = platform.guard(upstream)
    urls = {name: f"ws://{platform.forward(guard.secure_url, account).address}/chat"
            for name, account in (("CALLER", "shop/web"), ("READER", "shop/reader"))}
    assert run_node(tmp_path, WS_CLIENT, "ws", **urls) == {
        "refusal": "Unexpected server response: 403", "greeting": subject_of("shop/web"), "echoed": True,
        "closed": [4000, "goodbye"], "agreed": ["chat", "permessage-deflate"]}


@pytest.mark.private_network
def test_prometheus_scrapes_with_a_token_file_and_through_a_forward(platform, network, programs):
    """Prometheus is its own target."""
    recipe = Recipe(platform, network, "Guard a target of Prometheus")
    guard = recipe.guard()
    recipe.sidecar("monitoring/prometheus")
    config = {"global": {"scrape_interval": "1s"}, **yaml.safe_load(recipe.block("yaml", 2))}
    (job,) = config["scrape_configs"]
    config["scrape_configs"].append({**job, "job_name": "other-path", "metrics_path": "/federate"})
    config["scrape_configs"].append({"job_name": "bare", "static_configs": [{"targets": [f"{HOST}:9100"]}]})
    forward = recipe.forward("monitoring/prometheus", 9100)
    config["scrape_configs"].append({"job_name": "forward", "static_configs": [{"targets": [forward]}]})
    (programs.directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    url = "http://127.0.0.1:9100"
    programs.serve(url, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                   "--web.listen-address=127.0.0.1:9100")

    def values(query):
        reply = get(url, "/api/v1/query?query=" + quote(query))
        series = json.loads(reply.body)["data"]["result"] if reply.status == 200 else []
        return {each["metric"]["job"]: each["value"][1] for each in series}
    expected = {"node": "1", "forward": "1", "other-path": "0", "bare": "0"}
    wait_for(lambda: values("up") == expected, "the scrapes")
    assert values("prometheus_build_info").keys() == {"node", "forward"}
    guard.wait_log(msg="request refused", path="/federate", outcome="forbidden")


@pytest.mark.private_network
def test_one_git_caller_may_push_and_another_only_fetch(platform, network, programs):
    def git(*arguments, **options):
        return programs.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com",
                            "-c", "init.defaultBranch=main", *arguments, **options).strip()

    def commit(clone, content):
        (home / clone / "data").write_bytes(content)
        git("-C", clone, "add", "data")
        git("-C", clone, "commit", "--message", "Change the data")
        return git("-C", clone, "rev-parse", "HEAD")

    home = programs.directory
    recipe = Recipe(platform, network, "Guard git repositories", {
        "/srv/git": home, "/usr/lib/git-core": git("--exec-path"), "/run/fcgiwrap": "fcgiwrap"})
    git("init", "--bare", "app.git")
    programs.start("fcgiwrap", "-s", "unix:fcgiwrap.socket")
    wait_for((home / "fcgiwrap.socket").exists, "fcgiwrap")
    programs.serve("http://127.0.0.1:8000", "nginx", *nginx(home, recipe.block("nginx")))
    recipe.guard()
    release, builder = recipe.sidecar("ci/release"), recipe.sidecar("ci/builder", 9002)

    content = random.Random(1).randbytes(3 << 20)  # git sends more than 1 MiB in chunks
    git("clone", release + "/app.git", "release")
    pushed = commit("release", content)
    git("-C", "release", "push", "origin", "main")
    git("clone", builder + "/app.git", "builder")
    assert (home / "builder/data").read_bytes() == content

    commit("builder", b"not allowed")
    assert "403" in git("-C", "builder", "push", "origin", "main", succeeds=False)
    assert git("-C", "app.git", "rev-parse", "main") == pushed
