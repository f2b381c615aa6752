"""Slips of operators and callers that must cost neither a secret, nor a wider token, nor the process."""

import contextlib
import os
import subprocess

import pytest

from harness.client import Connection, accepts_connections
from harness.proxy import BINARY, KEYS_ROUTE, PASSWORD, SANITIZER_OPTIONS
from harness.support import PATIENCE, replace_file, wait_for


def test_an_empty_flag_leaves_the_environment_in_force(key_proxy):
    proxy = key_proxy("--token-scopes=", TOKEN_SCOPES="read").ready()
    assert proxy.verify(proxy.mint().token)["scopes"] == ["read"]


def test_narrowing_in_the_query_is_refused(key_proxy):
    proxy = key_proxy(TOKEN_SCOPES="read admin").ready()
    assert proxy.request("POST", KEYS_ROUTE + "?scopes=read").status == 400
    assert proxy.request("POST", KEYS_ROUTE + "?trace=1").status == 200


def test_a_token_pasted_as_its_path_is_not_repeated(plugin_proxy):
    proxy = plugin_proxy(VAULT_TOKEN_FILE="hvs.CAESIJ0000000000000000000000").exits(2)
    assert "VAULT_TOKEN_FILE: it must be the path" in proxy.stderr


@pytest.mark.parametrize("form", ["http://bob:{}/x@127.0.0.1:9", "htp://bob:{}@127.0.0.1:9"])
def test_a_malformed_proxy_url_is_fatal_and_keeps_its_password(key_proxy, form):
    proxy = key_proxy(SERVICE_METADATA_URL="http://metadata.invalid/", http_proxy=form.format(PASSWORD))
    assert "http_proxy" in proxy.exits(1).logs()[-1]["error"]


def test_a_half_written_metadata_file_is_waited_for(key_proxy, tmp_path):
    path = replace_file(tmp_path / "services.json", '{"services":[{"service_')
    proxy = key_proxy(SERVICE_METADATA_URL=None, SERVICE_METADATA_FILE=path)
    proxy.wait_retries("metadata")
    replace_file(path, '{"services":[{"service_id":"late"}]}')
    assert proxy.ready().mint().json["issuer_service_id"] == "late"


@pytest.fixture
def unread_log(port):
    """A proxy whose log nobody reads, a connection to it, and how many tokens it gave before refusing."""
    scopes = ",".join(f"scope-{number:04}" for number in range(500))
    settings = {"LISTEN_ADDR": port.address, "RATE_LIMIT": "0", "TOKEN_SCOPES": scopes}
    with subprocess.Popen([BINARY, "--dev"], env={**SANITIZER_OPTIONS, **settings},
                          stderr=subprocess.PIPE) as process:
        try:
            url = f"http://{port.address}"
            wait_for(lambda: accepts_connections(url), "the listener")
            with Connection(url, None) as connection:
                statuses = [connection.request("POST", KEYS_ROUTE).status for _ in range(300)]
                assert (statuses[0], statuses[-1]) == (200, 503)
                yield process, connection, statuses.count(200)
        finally:
            process.kill()


def test_a_stalled_log_reader_stops_tokens_but_loses_no_audit_line(unread_log):
    process, connection, issued = unread_log
    assert connection.request("GET", "/livez").status == 200
    os.set_blocking(process.stderr.fileno(), False)
    log = bytearray()

    def caught_up():
        with contextlib.suppress(BlockingIOError):
            log.extend(os.read(process.stderr.fileno(), 1 << 20))
        return log.count(b'"decision":"issued"') == issued
    wait_for(caught_up, "every audit line")
    assert connection.request("POST", KEYS_ROUTE).status == 200


def test_a_stalled_log_reader_does_not_prevent_a_stop(unread_log):
    process, _, _ = unread_log
    process.terminate()
    assert process.wait(PATIENCE) == 0
