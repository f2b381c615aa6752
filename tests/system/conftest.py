"""Fixtures. Most tests start from key_proxy or plugin_proxy and change a setting or a stand-in."""

import contextlib

import pytest

from harness.crypto import Authority, new_key, pem
from harness.limits import RELEASE_BINARY
from harness.namespace import PrivateNetwork
from harness.nvcf import SIGN_PATH, VAULT_TOKEN, MetadataService, Plugin
from harness.proxy import BINARY, ISSUER, Proxy
from harness.services import Application, Platform
from harness.support import ReservedPort, replace_file, require_program
from harness.trust import QUICK_RETRIES, Provider, TrustFile
from harness.vault import Vault
from harness.vault_setup import JwtAuth, Relay, Transit, unique

QUICK = {"LISTEN_ADDR": "127.0.0.1:0", "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms"}
PROXIES = pytest.StashKey()


def pytest_report_header():
    return f"binary: {BINARY}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for proxy in item.stash.get(PROXIES, []):
            report.sections.append((f"log of process {proxy.process.pid}", proxy.stderr[-4000:]))


@pytest.fixture
def network(request, tmp_path):
    """The PrivateNetwork of a test marked `private_network`, else None.

    Every fixture that opens a socket depends on this one, so that the namespace comes first.
    """
    if not request.node.get_closest_marker("private_network"):
        yield None
        return
    with contextlib.closing(PrivateNetwork(tmp_path)) as private:
        yield private


@pytest.fixture
def own(network):
    """own(thing) returns the thing, and closes it when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def launch(request, tmp_path, network, own):
    """launch(*arguments, **settings) starts the binary with nothing else. See Proxy.finish for the end."""
    proxies = request.node.stash.setdefault(PROXIES, [])
    with contextlib.ExitStack() as stack:
        def start(*arguments, relay=None, **settings):
            log_path = tmp_path / f"proxy-{len(proxies)}.log"
            proxies.append(Proxy(log_path, arguments, settings, network.wrapper if network else (), relay))
            stack.callback(proxies[-1].finish)
            return proxies[-1]
        yield start


@pytest.fixture
def key_proxy(metadata, key_file, launch):
    """Starts a proxy with the key signer; keyword arguments change its settings."""
    base = {**QUICK, "SERVICE_METADATA_URL": metadata.services_url, "SIGNING_KEY_FILE": key_file,
            "TOKEN_ISSUER": ISSUER}
    return lambda *arguments, **settings: launch(*arguments, **{**base, **settings})


@pytest.fixture
def plugin_proxy(metadata, plugin, token_file, launch):
    """Starts a proxy with the plugin signer; keyword arguments change its settings."""
    base = {**QUICK, "SERVICE_METADATA_URL": metadata.services_url, "VAULT_ADDR": plugin.url,
            "SIGN_PATH": SIGN_PATH, "VAULT_TOKEN_FILE": token_file}
    return lambda *arguments, **settings: launch(*arguments, **{**base, **settings})


@pytest.fixture
def metadata(own):
    return own(MetadataService()).up()


@pytest.fixture
def plugin(own):
    return own(Plugin()).up()


@pytest.fixture
def port(own):
    return own(ReservedPort())


@pytest.fixture
def key_file(tmp_path):
    return replace_file(tmp_path / "signing-key.pem", pem(new_key()))


@pytest.fixture
def token_file(tmp_path):
    return replace_file(tmp_path / "vault-token", VAULT_TOKEN)


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    """A running Vault that tests share, so use names of your own. To seal or delay one, use own_vault."""
    with contextlib.closing(Vault(tmp_path_factory.mktemp("vault"))) as shared:
        yield shared.up()


@pytest.fixture
def own_vault(own, tmp_path):
    """A Vault for this test alone, not started yet."""
    return own(Vault(tmp_path))


@pytest.fixture
def transit(vault):
    return Transit(vault)


@pytest.fixture
def relay(vault, own):
    return own(Relay(vault)).up()


@pytest.fixture
def auth(vault, tmp_path):
    return JwtAuth(vault, tmp_path)


@pytest.fixture
def vault_proxy(metadata, launch):
    """Starts a proxy that has every setting but its signer's."""
    base = {"LISTEN_ADDR": "127.0.0.1:0", "RETRY_INITIAL": "50ms", "RETRY_MAX": "200ms", "RATE_LIMIT": 0,
            "SERVICE_METADATA_URL": metadata.services_url}
    return lambda *arguments, **settings: launch(*arguments, **{**base, **settings})


@pytest.fixture
def transit_proxy(vault_proxy, tmp_path):
    """transit_proxy(transit) starts a proxy that signs with it, under a token from a file of its own."""
    def start(transit, *arguments, **settings):
        base = {"VAULT_ADDR": transit.vault.url, "TRANSIT_MOUNT": transit.name, "TRANSIT_KEY": "tokens",
                "TOKEN_ISSUER": ISSUER}
        if "VAULT_TOKEN_FILE" not in settings:
            base["VAULT_TOKEN_FILE"] = replace_file(tmp_path / unique("token"), transit.new_token())
        return vault_proxy(*arguments, **{**base, **settings})
    return start


@pytest.fixture
def idp(own):
    return own(Provider()).up()


@pytest.fixture
def late_idp(own):
    """A provider that refuses connections until up()."""
    return own(Provider())


@pytest.fixture
def trust_file(tmp_path):
    return TrustFile(tmp_path / "trust.json")


@pytest.fixture
def trusting(key_proxy, trust_file):
    """Starts a proxy that trusts one provider. `entry` and `rule` are changes to the provider's own."""
    def start(provider, *arguments, entry=None, rule=None, **settings):
        path = trust_file.write([provider.entry(**(entry or {}))], [provider.rule(**(rule or {}))])
        return key_proxy(*arguments, **{"TRUST_FILE": path, **QUICK_RETRIES, **settings})
    return start


@pytest.fixture
def platform(key_proxy, launch, own, tmp_path):
    """An issuer of service tokens, not started yet, and the means to start its guards and forwards."""
    return Platform(key_proxy, launch, own, tmp_path / "platform")


@pytest.fixture
def application(own):
    return own(Application()).up()


@pytest.fixture
def release_build(monkeypatch):
    """ASan maps terabytes, holds freed memory back, and turns core dumps off by itself."""
    require_program(str(RELEASE_BINARY))
    monkeypatch.setattr("harness.proxy.BINARY", RELEASE_BINARY)
