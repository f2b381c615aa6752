"""Real programs that use our files and our output."""

import json
import subprocess

import pytest

from harness.prometheus import Prometheus
from harness.proxy import BINARY
from harness.standin import Server, answer
from harness.support import PATIENCE, replace_file, require_program


def bearer_of(call):
    scheme, token = call.headers["Authorization"].split(" ")
    assert scheme == "Bearer"
    return token


def test_prometheus_follows_the_file(key_proxy, own, tmp_path):
    target = own(Server(answer(200, "up 1\n", {"Content-Type": "text/plain"}))).up()
    proxy = key_proxy(TOKEN_FILE=tmp_path / "token", TOKEN_TTL="3s").ready()
    authorization = {"credentials_file": str(tmp_path / "token")}
    own(Prometheus(tmp_path, target.port.address, authorization=authorization))
    proxy.wait_until(lambda: len({bearer_of(call) for call in list(target.calls)}) > 1, "a renewed token")
    assert proxy.verify(bearer_of(target.calls[-1]))


def test_curl_sends_the_header_file(key_proxy, own, tmp_path):
    target, file = own(Server(answer(200))).up(), tmp_path / "header"
    proxy = key_proxy(TOKEN_FILES=json.dumps([{"path": str(file), "format": "header"}])).ready()
    subprocess.run([require_program("curl"), "-sf", "-H", f"@{file}", target.url], env={}, check=True)
    assert proxy.verify(bearer_of(target.calls[0]))


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_kubectl_takes_the_exec_credential(key_proxy, own, authority, tmp_path, version):
    server = own(Server(answer(200, "hello"), authority.server_context())).up()
    proxy = key_proxy().ready()
    plugin = {"apiVersion": f"client.authentication.k8s.io/{version}", "interactiveMode": "Never",
              "command": str(BINARY), "args": ["token", "--format", "exec-credential"],
              "env": [{"name": name, "value": value} for name, value in proxy.settings.items()]}
    cluster = {"server": server.url, "certificate-authority": str(authority.file)}
    config = replace_file(tmp_path / "kubeconfig", json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"exec": plugin}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
    result = subprocess.run([require_program("kubectl"), "--kubeconfig", config, "get", "--raw", "/hello"],
                            env={"HOME": str(tmp_path)}, capture_output=True, text=True, timeout=PATIENCE)
    assert result.stdout == "hello", result.stderr
    assert proxy.verify(bearer_of(server.calls[-1]))
