"""Each way in which a fetch can fail, on real sockets: waited out if transient, exit 1 if permanent."""

import json
import re
import ssl

import pytest

from harness.crypto import Authority
from harness.namespace import NO_ERROR, NXDOMAIN, SERVFAIL, SILENCE
from harness.nvcf import NVCF, listing
from harness.standin import answer, hang, hang_up, reset, send_raw

pytestmark = pytest.mark.libraries

OK = b"HTTP/1.1 200 OK\r\n"
MIB = 1024 * 1024


def tls_alert(code):
    return send_raw(bytes([21, 3, 3, 0, 2, 2, code]))


def with_extra(text):
    """A good listing with one more member, whose value is this JSON text."""
    return listing(NVCF)[:-1] + f', "extra": {text}}}'


def padded_to(size):
    return listing(NVCF).ljust(size)


def assert_waits(proxy):
    retries = proxy.wait_retries("metadata", 2)
    assert [line["attempt"] for line in retries[:2]] == [1, 2]
    assert all(line["level"] == "WARN" and line["error"] for line in retries)
    assert proxy.probe("/livez").status == 200
    assert proxy.probe().status == 503


def assert_gives_up(proxy, cause):
    proxy.exits(1)
    assert not proxy.retries("metadata")
    last = proxy.logs()[-1]
    assert last["level"] == "ERROR"
    assert "metadata" in json.dumps(last)
    assert re.search(cause, json.dumps({**last, "time": ""}), re.IGNORECASE)


TRANSIENT_REPLIES = {
    **{f"status {status}": answer(status) for status in (408, 429, 500, 501, 502, 503, 504, 599)},
    "status 503 with a huge page": answer(503, "x" * 2 * MIB),
    "reset": reset,
    "empty reply": hang_up,
    "reset within the body": send_raw(OK + b"Content-Length: 99\r\n\r\n{", with_reset=True),
    "end within the headers": send_raw(OK + b"Content-Type: appli"),
    "end within the body": send_raw(OK + b'Content-Length: 99\r\n\r\n{"services":'),
    "end within a chunk": send_raw(OK + b'Transfer-Encoding: chunked\r\n\r\n63\r\n{"services":'),
    "end within a body without length": send_raw(OK + b'Connection: close\r\n\r\n{"services":'),
}


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("cause", TRANSIENT_REPLIES)
def test_transient_reply(key_proxy, metadata, authority, cause, scheme):
    metadata.tls = authority.server_context() if scheme == "https" else None
    metadata.behaviour = TRANSIENT_REPLIES[cause]
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SERVICE_METADATA_CA_FILE=authority.file)
    assert_waits(proxy)
    metadata.behaviour = metadata.list_services
    assert proxy.ready().mint().token


@pytest.mark.parametrize("fault", [reset, hang_up, tls_alert(80)], ids=["reset", "end", "internal error"])
def test_handshake_that_breaks_off_is_transient(key_proxy, metadata, authority, fault):
    metadata.tls = authority.server_context()
    metadata.on_connect = fault
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SERVICE_METADATA_CA_FILE=authority.file)
    assert_waits(proxy)
    metadata.on_connect = None
    assert proxy.ready().mint().token


def test_refused_connection_is_transient(key_proxy, metadata):
    metadata.down()
    proxy = key_proxy()
    assert_waits(proxy)
    assert re.search("refused|connect", proxy.retries("metadata")[0]["error"], re.IGNORECASE)


@pytest.mark.private_network
def test_unreachable_network_is_transient(key_proxy):
    # The private network has no route to this address, which is reserved for documentation.
    assert_waits(key_proxy(SERVICE_METADATA_URL="http://192.0.2.1/v1/services"))


@pytest.mark.slow
def test_attempt_times_out_in_the_reply_or_the_handshake(key_proxy, metadata, plugin):
    """One test for both, so that their waits pass side by side."""
    metadata.script.append(hang)
    plugin.on_connect = hang
    in_reply = key_proxy()
    in_handshake = key_proxy(SERVICE_METADATA_URL=f"https://{plugin.port.address}/")
    for proxy in (in_handshake, in_reply):  # after 10 s, and after 30 s
        line = proxy.wait_log(dependency="metadata", attempt=1)
        assert re.search("timed? ?out", line["error"], re.IGNORECASE)
    assert in_reply.ready().mint().token


@pytest.mark.private_network
@pytest.mark.parametrize("outcome", [NXDOMAIN, SERVFAIL], ids=["NXDOMAIN", "SERVFAIL"])
def test_dns_failure_is_transient(key_proxy, metadata, network, outcome):
    network.dns_outcome = outcome
    proxy = key_proxy(SERVICE_METADATA_URL=f"http://api-keys.test:{metadata.port.number}/v1/services")
    assert_waits(proxy)
    assert "api-keys.test" in str(proxy.retries("metadata")[0])
    network.dns_outcome = NO_ERROR
    assert proxy.ready().mint().token


@pytest.mark.slow
@pytest.mark.private_network
def test_hung_dns_stalls_neither_probes_nor_retries_nor_the_stop(key_proxy, metadata, network):
    """The resolver holds a lookup for 150 s, far beyond the patience of every wait here."""
    network.dns_outcome = SILENCE
    proxy = key_proxy(SERVICE_METADATA_URL=f"http://api-keys.test:{metadata.port.number}/v1/services")

    def timed_out():
        assert proxy.probe("/livez").status == 200
        return proxy.retries("metadata")

    proxy.wait_until(timed_out, "the lookup to be abandoned")
    assert proxy.probe("/livez").status == 200
    proxy.wait_until(lambda: network.dns_queries > 2, "a second lookup")
    proxy.stop()


PERMANENT_REPLIES = {
    **{f"status {code}": (answer(code), str(code)) for code in (204, 304, 400, 401, 403, 404, 410)},
    "redirect to nowhere": (answer(302), "302|redirect"),
    "not HTTP": (send_raw(b"SSH-2.0-OpenSSH_9.2\r\n"), "HTTP"),
    "HTML": (answer(200, "<html>Sign in</html>"), "JSON"),
    "empty body": (answer(200), "JSON|empty"),
    "unfinished JSON in a whole reply": (answer(200, '{"services":['), "JSON"),
    "trailing garbage": (answer(200, listing(NVCF) + "x"), "JSON"),
    "array": (answer(200, "[]"), "object"),
    "null": (answer(200, "null"), "object"),
    "no services": (answer(200, "{}"), "services"),
    "services not an array": (answer(200, '{"services":{}}'), "services"),
    "empty list": (answer(200, listing()), "service"),
    "entry not an object": (answer(200, listing(7)), "service"),
    "empty id": (answer(200, listing({**NVCF, "service_id": ""})), "service_id"),
    "numeric id": (answer(200, listing({**NVCF, "service_id": 7})), "service_id"),
    "NUL in the id": (answer(200, listing({**NVCF, "service_id": "a\0b"})), "NUL|u0000|JSON"),
    "audiences not strings": (answer(200, listing({**NVCF, "audience_service_ids": [7]})), "audience"),
    "invalid UTF-8": (answer(200, with_extra('"?"').encode().replace(b"?", b"\xff")), "UTF-8|JSON"),
    "over 1 MiB": (answer(200, padded_to(MIB + 1)), "MiB|large|limit|bytes"),
    "over 1 MiB without length": (send_raw(OK + b"\r\n" + b" " * 2 * MIB), "MiB|large|limit|bytes"),
    "over 20,000 values": (answer(200, with_extra([0] * 20_001)), "values"),
    "deeper than 32": (answer(200, with_extra("[" * 33 + "]" * 33)), "deep|depth|nest"),
}


@pytest.mark.parametrize("cause", PERMANENT_REPLIES)
def test_permanent_reply(key_proxy, metadata, cause):
    metadata.behaviour, named = PERMANENT_REPLIES[cause]
    assert_gives_up(key_proxy(), named)
    assert len(metadata.calls) == 1


WITHIN_LIMITS = {
    "1 MiB": padded_to(MIB),
    "19,900 values": with_extra([0] * 19_900),
    "31 deep": with_extra("[" * 30 + "]" * 30),
}


@pytest.mark.parametrize("document", WITHIN_LIMITS)
def test_document_within_the_limits_is_accepted(key_proxy, metadata, document):
    metadata.behaviour = answer(200, WITHIN_LIMITS[document])
    assert key_proxy().ready().mint().token


@pytest.mark.parametrize("certificate, named", [
    ({"hosts": ["other.test"]}, "name"),
    ({"days_left": -1}, "expired"),
], ids=["wrong name", "expired"])
def test_bad_certificate_is_permanent(key_proxy, metadata, authority, certificate, named):
    metadata.tls = authority.server_context(**certificate)
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SERVICE_METADATA_CA_FILE=authority.file)
    assert_gives_up(proxy, named)
    assert (metadata.connections, metadata.calls) == (1, [])


@pytest.mark.parametrize("trusted", ["system", "another CA"])
def test_unknown_ca_is_permanent_and_names_the_setting(key_proxy, metadata, authority, tmp_path, trusted):
    metadata.tls = authority.server_context()
    ca_file = None if trusted == "system" else Authority(tmp_path).file
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SERVICE_METADATA_CA_FILE=ca_file)
    assert_gives_up(proxy, "certificate.*SERVICE_METADATA_CA_FILE")
    assert (metadata.connections, metadata.calls) == (1, [])


@pytest.mark.parametrize("reply", [send_raw(b"HTTP/1.1 400 Bad Request\r\n\r\n"), tls_alert(70)],
                         ids=["plaintext port", "protocol version alert"])
def test_tls_protocol_error_is_permanent(key_proxy, metadata, reply):
    metadata.on_connect = reply
    assert_gives_up(key_proxy(SERVICE_METADATA_URL=f"https://{metadata.port.address}/"), "TLS|SSL")
    assert metadata.connections == 1


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
def test_demand_for_a_client_certificate_is_permanent(key_proxy, metadata, authority, version):
    metadata.tls = authority.server_context(require_client_certificate=True)
    metadata.tls.maximum_version = version
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SERVICE_METADATA_CA_FILE=authority.file)
    assert_gives_up(proxy, "alert")


@pytest.mark.parametrize("url", ["{}/v1/services", "ftp://{}/", "file:///dev/null", "http://", "http://{}x/"])
def test_bad_url_is_never_fetched(key_proxy, metadata, url):
    proxy = key_proxy(SERVICE_METADATA_URL=url.format(metadata.port.address)).exits(2)
    assert "SERVICE_METADATA_URL" in proxy.stderr
    assert metadata.connections == 0
