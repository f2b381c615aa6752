"""A message names the real cause, and a failure's class does not depend on its wording."""

import gzip
import json

import pytest

from harness import crypto
from harness.nvcf import NVCF, VAULT_TOKEN, listing
from harness.standin import answer, send_raw
from harness.support import replace_file


def test_the_cause_of_a_bad_value(key_proxy):
    causes = {
        "TOKEN_TTL": ("99999h", "too long"), "SIGNER_GRACE": ("-1s", "negative"), "RETRY_MAX": ("7d", "days"),
        "SHUTDOWN_DELAY": ("1h30", "give a unit"), "STARTUP_TIMEOUT": ("soon", "not a duration"),
        "RETRY_INITIAL": ("0.1ms", "at least 1ms"), "RATE_LIMIT": ("-1", "negative"),
        "MAX_CONNECTIONS": ("9" * 30, "too large"), "RETRY_STATUSES": ("404,200", '"200" is not'),
        "LOG_LEVEL": ("'info'", "quotes"), "TOKEN_ISSUER": ('"https://a.test"', "quotes"),
        "SIGNING_KEY_FILE": ('"key.pem"', "quotes"),
    }
    proxy = key_proxy(**{name: value for name, (value, _) in causes.items()}).exits(2)
    said = dict(line["error"].split(": ", 1) for line in proxy.logs(msg="bad setting"))
    assert {name: said[name] for name, (_, cause) in causes.items() if cause not in said[name]} == {}


def test_quotes_that_are_accepted_get_a_warning(key_proxy):
    proxy = key_proxy(TOKEN_SUBJECT='"me"').ready()
    assert proxy.mint().json["owner_id"] == '"me"'
    assert "quotes" in proxy.wait_log("TOKEN_SUBJECT", level="WARN")["warning"]
    assert "quotes" in key_proxy("check", TOKEN_SUBJECT='"me"').exits(0).stdout


@pytest.mark.parametrize("name", ["BAO_ADDR", "VAULT_TOKEN", "VAULT_TOKEN_FILE"])
def test_quoted_vault_setting(plugin_proxy, name):
    proxy = plugin_proxy(**{"VAULT_TOKEN_FILE": None, name: '"hvs.CAESIJ0000000000000000000000"'}).exits(2)
    assert "quotes" in proxy.logs()[-1]["error"] and name in proxy.logs()[-1]["error"]


WRAPPED = {"token": "hvs.wrapping", "accessor": "a", "ttl": 300}


@pytest.mark.parametrize("content, cause", [
    (f'"{VAULT_TOKEN}"\r\n', "quotes"),
    (json.dumps(WRAPPED, separators=",:"), "response wrapping"),
    (json.dumps(WRAPPED, indent=2), "response wrapping"),
    ('{"nonce":"a","payload":"hvs.b"}', "encrypted"),
], ids=["quoted", "wrapped", "indented", "encrypted"])
def test_token_file_without_a_bare_token(plugin_proxy, plugin, token_file, content, cause):
    replace_file(token_file, content)
    proxy = plugin_proxy()
    proxy.wait_log(cause, level="ERROR")
    assert plugin.connections == 0
    replace_file(token_file, VAULT_TOKEN)
    assert proxy.ready().mint().token


ZIPPED = gzip.compress(listing(NVCF).encode())


@pytest.mark.parametrize("reply, encoding", [
    (answer(200, ZIPPED, {"Content-Encoding": "gzip"}), "gzip"),
    (send_raw(b"HTTP/1.1 200 OK\r\ncontent-encoding: zstd\r\n\r\n\x28\xb5\x2f\xfd"), "zstd"),
], ids=["gzip", "zstd"])
def test_encoded_reply(key_proxy, metadata, reply, encoding):
    metadata.behaviour = reply
    assert encoding in key_proxy().exits(1).logs()[-1]["error"]


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
def test_another_ca_of_the_same_name_is_permanent(key_proxy, metadata, tmp_path, monkeypatch, algorithm):
    monkeypatch.setattr(crypto, "new_key", crypto.ALGORITHMS[algorithm])
    real, namesake = (crypto.Authority(tmp_path, name="Our CA") for _ in range(2))
    metadata.tls = real.server_context()
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SERVICE_METADATA_CA_FILE=namesake.file)
    error = proxy.exits(1).logs()[-1]["error"]
    assert "certificate signature" in error and "SERVICE_METADATA_CA_FILE" in error


def test_listed_statuses_are_waited_out(key_proxy, metadata):
    metadata.script.extend([answer(404), answer(403), answer(410)])
    proxy = key_proxy(RETRY_STATUSES="403, 404").exits(1)
    assert [line["level"] for line in proxy.retries("metadata")] == ["WARN", "WARN"]
    assert "410" in proxy.logs()[-1]["error"]


@pytest.mark.parametrize("listed, status", [(None, 502), ("404", 503)])
def test_listed_status_from_vault(plugin_proxy, plugin, listed, status):
    proxy = plugin_proxy(RETRY_STATUSES=listed).ready()
    plugin.on_sign = answer(404)
    assert proxy.mint().status == status
