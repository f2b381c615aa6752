"""What the log says. That it never holds a secret is checked at the end of every test."""

import re
from datetime import datetime

import pytest

from harness.client import accepts_connections
from harness.standin import answer
from harness.syscalls import traced


def test_each_issuance_is_one_line(key_proxy):
    proxy = key_proxy(TOKEN_SCOPES="read write").ready()
    reply = proxy.mint({"scopes": ["read"]})
    claims = proxy.verify(reply.token)
    [line] = proxy.stop().logs(decision="issued")
    assert (line["level"], line["jti"]) == ("INFO", claims["jti"])
    assert line["caller"]
    assert "read" in line["scopes"] and "write" not in line["scopes"]
    assert reply.json["expires_at"] in line.values() or claims["exp"] in line.values()
    assert datetime.strptime(line["time"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp() >= claims["iat"]
    assert proxy.stdout == ""


@pytest.mark.parametrize("signer", ["key_proxy", "plugin_proxy"])
def test_audit_line_is_written_before_the_token_is_sent(request, signer):
    proxy = request.getfixturevalue(signer)().ready()
    with traced(proxy, "write,writev") as calls:
        assert all(proxy.mint().token for _ in range(3))
    assert re.findall("token issued|200 OK", "".join(calls)) == ["token issued", "200 OK"] * 3


def test_each_refusal_is_one_line_with_the_reason(key_proxy):
    proxy = key_proxy().ready()
    assert proxy.mint({"scopes": ["root"]}).status == 403
    [line] = proxy.stop().logs(decision="refused")
    assert "root" in str(line)


def test_probes_are_not_logged(key_proxy):
    proxy = key_proxy().ready()
    assert proxy.mint().token
    proxy.wait_log(decision="issued")
    before = proxy.stderr
    assert proxy.probe("/livez").status == proxy.probe().status == 200
    assert proxy.stderr == before


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_strangers_cannot_forge_a_line(plugin_proxy, plugin, log_format, port):
    plugin.on_check = answer(500, {"errors": ['boom"\nFORGED \x1b[2J']})
    proxy = plugin_proxy(LOG_FORMAT=log_format, LISTEN_ADDR=port.address)
    proxy.wait_until(lambda: "FORGED" in proxy.stderr, "Vault's message")
    assert "\nFORGED" not in proxy.stderr and "\x1b" not in proxy.stderr
    assert proxy.stderr.startswith("{") == (log_format == "json")


def test_bytes_that_are_not_utf_8_leave_the_log_valid(plugin_proxy, plugin):
    plugin.on_check = answer(500, b"\xff\xfe\xc0")
    proxy = plugin_proxy()
    proxy.wait_retries("signer")
    assert "\ufffd" not in proxy.stderr


def test_level_hides_the_lines_below_it(key_proxy, metadata, port):
    metadata.script.append(answer(503))
    proxy = key_proxy(LOG_LEVEL="warn", LISTEN_ADDR=port.address)
    proxy.wait_until(lambda: len(metadata.calls) == 2 and accepts_connections(f"http://{port.address}"), "it")
    assert {line["level"] for line in proxy.stop().logs()} == {"WARN"}


def test_debug_shows_more_and_still_no_secret(plugin_proxy):
    proxy = plugin_proxy(DEBUG="true").ready()
    assert proxy.mint().token
    assert proxy.stop().logs(level="DEBUG")


def test_debug_is_on_only_for_true(plugin_proxy):
    """The proxy that the plugin signer replaces ignores every other value."""
    proxy = plugin_proxy(DEBUG="verbose").ready()
    assert proxy.mint().token
    assert not proxy.stop().logs(level="DEBUG")
