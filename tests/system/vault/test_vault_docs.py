"""Runs the commands and settings of docs/vault.md as they are written."""

import json
import os
import subprocess

import jwt
import pytest

from harness.crypto import new_key, public_pem
from harness.manual import printed
from harness.proxy import ISSUER, key_id
from harness.standin import Server
from harness.support import PATIENCE, replace_file
from harness.vault_setup import ACCOUNT, pod_claims


def blocks(heading, language):
    return printed("vault.md", heading, language)


def settings_under(*headings):
    return dict(line.split("=") for heading in headings for line in blocks(heading, "ini")[0].split())


def review_token(call):
    """The one call that Vault makes to Kubernetes. scripts/e2e has the real API server."""
    user = {"username": ACCOUNT, "uid": "1"}
    audiences = json.loads(call.body)["spec"].get("audiences")
    status = {"authenticated": True, "user": user, "audiences": audiences}
    call.reply(201, {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": status})


@pytest.mark.slow
@pytest.mark.parametrize("method", ["Kubernetes auth", "JWT auth"])
def test_set_up_and_rotation(vault_proxy, own_vault, own, authority, tmp_path, method):
    kubernetes = own(Server(review_token, authority.server_context())).up()
    cluster_key = new_key("RS256")
    pod_token = replace_file(tmp_path / "pod-token", jwt.encode(pod_claims(), cluster_key, "RS256"))
    replace_file(tmp_path / "ca.crt", authority.file.read_text())
    replace_file(tmp_path / "reviewer.jwt", jwt.encode({"sub": "reviewer"}, cluster_key, "RS256"))
    replace_file(tmp_path / "service-accounts.pem", public_pem(cluster_key))
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "KUBERNETES_URL": kubernetes.url,
                   "VAULT_ADDR": own_vault.up().url, "VAULT_TOKEN": own_vault.root_token}

    def run(commands):
        subprocess.run(["sh", "-euc", commands], env=environment, cwd=tmp_path, check=True,
                       timeout=4 * PATIENCE)

    run(blocks("Set up Transit", "sh")[0] + blocks(method, "sh")[0])
    proxy = vault_proxy(VAULT_ADDR=own_vault.url, TOKEN_ISSUER=ISSUER, VAULT_AUTH_JWT_FILE=pod_token,
                        **settings_under("Set up Transit", method)).ready()
    first = proxy.mint().token
    assert bool(kubernetes.calls) == (method == "Kubernetes auth")

    rotate, retire, withdraw = blocks("Rotate the Transit key", "sh")
    run(rotate)
    assert key_id(proxy.mint().token) == key_id(first)
    run(retire)
    second = proxy.mint().token
    assert key_id(second) != key_id(first) and proxy.verify(first) and proxy.verify(second)
    run(withdraw)
    proxy.wait_until(lambda: list(proxy.published_keys()) == [key_id(second)], "the old key to go")
