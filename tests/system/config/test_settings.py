"""The command line, the environment, and the page that documents them."""

import re

import pytest

from harness.support import ROOT, replace_file

BAD_VALUES = {
    "LISTEN_ADDR": ["8080", "127.0.0.1", "127.0.0.1:65536", "127.0.0.1:-1", "127.0.0.1:0x", "::1:0"],
    "PROBE_ADDR": ["127.0.0.1"],
    "RETRY_INITIAL": ["1", "0s", "-1s", "1 s", "1d", "s", "9" * 30 + "h"],
    "RETRY_MAX": ["soon", "1ms"],
    "SERVICE_METADATA_REFRESH": ["0s"],
    "STARTUP_TIMEOUT": ["never"],
    "SHUTDOWN_DELAY": ["5"],
    "TOKEN_TTL": ["0s", "10ms"],
    "TOKEN_ISSUER": [None, "issuer"],
    "TOKEN_SCOPES": [","],
    "ALLOW_ANONYMOUS": ["maybe"],
    "RATE_LIMIT": ["-1", "many"],
    "MAX_CONNECTIONS": ["0", "12x"],
    "LOG_LEVEL": ["loud"],
    "LOG_FORMAT": ["xml"],
    "SIGNING_KEY_FILE": [None, "missing", "."],
    "SERVICE_METADATA_URL": [None],
    "SERVICE_METADATA_FILE": ["as well as the URL"],
    "SERVICE_METADATA_CA_FILE": ["missing"],
    "SIGN_PATH": ["as/well/as/the/key"],
    "TRANSIT_KEY": ["as-well-as-the-key"],
    "TRUST_FILE": ["missing"],
    "TLS_CERT_FILE": ["missing"],
    "TLS_KEY_FILE": ["missing"],
    "TLS_CLIENT_CA_FILE": ["missing"],
}


@pytest.mark.parametrize("name, value", [(name, value) for name in BAD_VALUES for value in BAD_VALUES[name]])
def test_error_is_named_before_anything_starts(key_proxy, metadata, name, value):
    proxy = key_proxy(**{name: value}).exits(2)
    assert name in proxy.stderr
    assert metadata.connections == 0


@pytest.mark.parametrize("name, value", [
    ("VAULT_ADDR", None), ("VAULT_ADDR", "{address}"), ("VAULT_CACERT", "missing"),
])
def test_error_in_the_plugin_settings(plugin_proxy, plugin, name, value):
    value = value and value.format(address=plugin.port.address)
    assert name in plugin_proxy(**{name: value}).exits(2).stderr
    assert plugin.connections == 0


def test_ca_file_without_a_certificate(key_proxy, tmp_path):
    proxy = key_proxy(SERVICE_METADATA_CA_FILE=replace_file(tmp_path / "ca.pem", "garbage"))
    assert "SERVICE_METADATA_CA_FILE" in proxy.exits(2).stderr


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"], ids=["CRLF", "BOM"])
def test_ca_file_written_on_windows(key_proxy, metadata, authority, start):
    metadata.tls = authority.server_context()
    replace_file(authority.file, start + authority.file.read_bytes().replace(b"\n", b"\r\n"))
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SERVICE_METADATA_CA_FILE=authority.file)
    assert proxy.ready().mint().token


def test_every_error_is_reported_at_once(key_proxy):
    bad_values = {"LISTEN_ADDR": "8080", "RETRY_MAX": "soon", "LOG_LEVEL": "loud", "TOKEN_ISSUER": None,
                  "SIGNING_KEY_FILE": "missing", "SERVICE_METADATA_URL": "http://"}
    stderr = key_proxy(**bad_values).exits(2).stderr
    assert [name for name in bad_values if name not in stderr] == []


def test_no_settings_at_all(launch):
    stderr = launch(LISTEN_ADDR="127.0.0.1:0").exits(2).stderr
    assert "SERVICE_METADATA_URL" in stderr and "SIGNING_KEY_FILE" in stderr


@pytest.mark.parametrize("argument", ["--no-such-flag", "--token-ttl", "no-such-command"])
def test_bad_argument_is_named(key_proxy, argument):
    assert argument in key_proxy(argument).exits(2).stderr


@pytest.mark.parametrize("arguments", [
    ["--vault-headers", '{"X":', '"sekret"}'], ["--vault-headers", "{X:", "Bearer", "sekret", "x}"],
    ["--vault-tokn", "sekret"], ["--vault-tokn=sekret"], ["s3.sekret"], ["probe", "--wait", "sekret"],
], ids=str)
def test_stray_argument_that_may_be_a_secret_is_not_repeated(key_proxy, arguments):
    stderr = key_proxy(*arguments).exits(2).stderr
    assert "unknown" in stderr and "sekret" not in stderr


@pytest.mark.parametrize("flag", [["--token-subject", "flag"], ["--token-subject=flag"]], ids=str)
def test_flag_wins_over_the_environment(key_proxy, flag):
    assert key_proxy(*flag, TOKEN_SUBJECT="environment").ready().mint().json["owner_id"] == "flag"


def test_address_in_use_is_named(key_proxy, metadata):
    assert metadata.port.address in key_proxy(LISTEN_ADDR=metadata.port.address).exits(2).stderr


def test_version(launch):
    assert re.fullmatch(r"token-issuer-proxy \d+\.\d+\.\d+\S*\n", launch("--version").exits(0).stdout)


@pytest.fixture
def settings_in_help(launch):
    """Each setting's default and help line, by name."""
    pattern = r"^  --([a-z-]+), ([A-Z_]+)(?: \(default (.+)\))?\n +(.+)$"
    entries = re.findall(pattern, launch("--help").exits(0).stdout, re.MULTILINE)
    assert len(entries) > 20
    assert all(flag == name.lower().replace("_", "-") for flag, name, _, _ in entries)
    return {name: (default, text) for _, name, default, text in entries}


def test_docs_match_the_settings_table(settings_in_help):
    page = (ROOT / "docs/configuration.md").read_text()
    rows = re.findall(r"^- `([A-Z_]+)`(?: \(`([^`]*)`\))?: (.+)$", page, re.MULTILINE)
    assert len(rows) == len({row[0] for row in rows}), "a setting is listed twice"
    assert {name: (default, text) for name, default, text in rows} == settings_in_help


def test_empty_means_unset(key_proxy, settings_in_help):
    needed = key_proxy().settings
    proxy = key_proxy(**{name: "" for name in settings_in_help if name not in needed}).ready()
    assert proxy.verify(proxy.mint().token)["sub"] == "admin-issuer-proxy"
