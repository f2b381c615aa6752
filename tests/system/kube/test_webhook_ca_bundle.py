"""The replicas keep their CA in the webhook's caBundle."""

import base64
import json
import signal
import ssl
import time

import pytest

from harness.standin import answer

NAME = "token-issuer"
SETTINGS = {"INJECT_WEBHOOK": NAME, "INJECT_IMAGE": "proxy.test/image:1", "RETRY_INITIAL": "20ms",
            "INJECT_ISSUER_URL": "https://127.0.0.1:8443", "RETRY_MAX": "100ms"}


def quick_reads(platform):
    """The CA's store is read as often as that of the keys: with these, each second."""
    return {"SIGNING_KEY_FILE": None, "KEY_STORE": platform.ca_store.with_name("keys.json"),
            "KEY_ROTATION": "6s", "TOKEN_TTL": "5s"}


class Webhook:
    def __init__(self, platform, key_proxy):
        self._platform, self._key_proxy = platform, key_proxy
        self.server = platform.cluster.collection("mutatingwebhookconfigurations")
        platform.write()

    def install(self, bundle=None):
        config = {"service": {"name": "issuer", "port": 8443}}
        if bundle:
            config["caBundle"] = base64.b64encode(bundle).decode()
        webhooks = [{"name": "inject.test", "failurePolicy": "Fail", "clientConfig": config}]
        self.server.put({"metadata": {"name": NAME}, "webhooks": webhooks})

    @property
    def bundle(self):
        return base64.b64decode(self.server.get(NAME)["webhooks"][0]["clientConfig"].get("caBundle", ""))

    def replica(self, **settings):
        secure = self._platform.endpoint()
        secure.process = self._key_proxy(**{
            **self._platform.settings, **SETTINGS, "LISTEN_ADDR": "127.0.0.1:0", "SECURE_NAMES": "127.0.0.1",
            "SECURE_ADDR": secure.address, "CA_STORE": self._platform.ca_store, **settings})
        return secure

    def assert_admits(self, replica):
        """A handshake as the API server would make it."""
        replica.tls = ssl.create_default_context(cadata=self.bundle.decode())
        assert replica.certificate()


@pytest.fixture
def webhook(platform, key_proxy):
    return Webhook(platform, key_proxy)


def test_a_replica_is_unready_until_the_bundle_is_right(webhook, launch):
    replica = webhook.replica()
    issuer = replica.process
    issuer.wait_until(lambda: "does not exist" in issuer.probe("/readyz?verbose").text, "the cause")
    assert "[-]webhook failed" in launch("check", **issuer.settings).exits(1).stdout
    webhook.server.faults["patch"] = answer(403)
    webhook.install()
    issuer.wait_until(lambda: "bind a ClusterRole with get and patch" in issuer.probe("/readyz?verbose").text,
                      "the cause")
    assert (issuer.probe().status, issuer.probe("/readyz?exclude=webhook").status) == (503, 200)
    del webhook.server.faults["patch"]
    issuer.ready()
    webhook.assert_admits(replica)
    kept = webhook.server.get(NAME)["webhooks"][0]
    assert (kept["failurePolicy"], kept["clientConfig"]["service"]["port"]) == ("Fail", 8443)
    assert "[+]webhook ok" in launch("check", **issuer.settings).exits(0).stdout


@pytest.mark.slow
def test_it_is_repaired_within_ten_seconds(webhook, authority):
    webhook.install()
    issuer = webhook.replica().process.ready()
    ca = issuer.get("/ca.pem").body

    def recreate():
        webhook.server.delete(NAME)
        issuer.wait_log("does not exist", msg="dependency failing")
        assert issuer.probe().status == 200
        webhook.install()

    def conflict():
        webhook.server.script["patch"].append(lambda call: webhook.install(b"no PEM") or "go on")
        webhook.install()

    for damage in (webhook.install, recreate, conflict, lambda: webhook.install(authority.file.read_bytes())):
        damage()
        began = time.monotonic()
        issuer.wait_until(lambda: webhook.bundle == ca, "the repair")
        assert time.monotonic() - began < 10
    assert len(webhook.server.patches) == 6


@pytest.mark.slow
def test_a_revoked_ca_leaves_the_bundle_and_admission_never_breaks(webhook, platform, launch):
    webhook.install()
    replicas = [webhook.replica(**quick_reads(platform))]
    first = replicas[0].process.ready()
    old = webhook.bundle
    rotation = launch("rotate", "--revoke", **first.settings)
    first.wait_until(lambda: json.loads(platform.ca_store.read_text())["links"], "the new CA")
    replicas.append(webhook.replica(**quick_reads(platform)))
    new = replicas[1].process.ready().get("/ca.pem").body
    assert new != old == webhook.bundle

    def is_replaced():
        for replica in replicas:
            webhook.assert_admits(replica)
        return webhook.bundle == new
    first.wait_until(is_replaced, "the new CA in the bundle")
    assert is_replaced() and len(webhook.server.patches) <= 3
    rotation.exits(0)


@pytest.mark.slow
def test_a_replica_that_lags_catches_up_and_undoes_nothing(webhook, platform, launch):
    webhook.install()
    webhook.replica(**quick_reads(platform)).process.ready().stop()  # it fills the key store
    issuer = webhook.replica().process.ready()
    issuer.send_signal(signal.SIGSTOP)
    try:
        launch("rotate", "--revoke", **{**issuer.settings, **quick_reads(platform)}).exits(0)
        webhook.install()
        new = webhook.replica().process.ready().get("/ca.pem").body
        patches = len(webhook.server.patches)
    finally:
        issuer.send_signal(signal.SIGCONT)
    issuer.wait_until(lambda: issuer.get("/ca.pem").body == new, "the new CA")
    assert webhook.bundle == new and len(webhook.server.patches) == patches
