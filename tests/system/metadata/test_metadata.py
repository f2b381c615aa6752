"""Which service a token is for, and how that is kept up to date."""

import itertools

import pytest

from harness.nvcf import LEDGER, NVCF, NVCF_ID, NVCT, listing, service
from harness.standin import answer, reset, send_raw
from harness.support import mount_secret, replace_file

MOVED = service("nvcf-api", NVCF_ID, audience_service_ids=["new-audience"])


def chosen(proxy):
    return proxy.ready().mint().json["issuer_service_id"]


def audiences(proxy):
    return proxy.mint().json["audience_service_ids"]


@pytest.mark.parametrize("order", list(itertools.permutations([NVCF, NVCT, LEDGER])),
                         ids=lambda order: ",".join(entry["service_name"] for entry in order))
def test_nvcf_api_is_chosen_wherever_it_is_listed(plugin_proxy, metadata, order):
    metadata.services = order
    assert chosen(plugin_proxy()) == NVCF_ID


@pytest.mark.parametrize("selection", ["event-ledger", "ledger-id"])
def test_selection_by_name_or_id(key_proxy, selection):
    assert chosen(key_proxy(SERVICE_METADATA_SELECT=selection)) == "ledger-id"


def test_the_only_service_is_chosen(key_proxy, metadata):
    metadata.services = [NVCT]
    assert chosen(key_proxy()) == "nvct-id"


def test_selection_that_is_not_listed_is_permanent(key_proxy):
    last = str(key_proxy(SERVICE_METADATA_SELECT="nvcf-apo").exits(1).logs()[-1])
    assert "nvcf-apo" in last
    assert "SERVICE_METADATA_SELECT" in last


def test_key_signer_does_not_guess_among_several(key_proxy, metadata):
    metadata.services = [NVCT, LEDGER]
    assert "SERVICE_METADATA_SELECT" in str(key_proxy().exits(1).logs()[-1])


def test_plugin_signer_takes_the_first_of_several_with_a_warning(plugin_proxy, metadata):
    metadata.services = [NVCT, LEDGER]
    proxy = plugin_proxy()
    assert chosen(proxy) == "nvct-id"
    proxy.wait_log("SERVICE_METADATA_SELECT", level="WARN")


def test_choice_is_pinned_at_the_first_success(plugin_proxy, metadata):
    metadata.services = [NVCT, LEDGER]
    proxy = plugin_proxy(SERVICE_METADATA_REFRESH="50ms").ready()
    metadata.services = [LEDGER, NVCF, NVCT]
    metadata.wait_calls(2)
    assert chosen(proxy) == "nvct-id"


def test_request_is_a_plain_get(key_proxy, metadata):
    key_proxy().ready()
    [call] = metadata.calls
    assert (call.method, call.target, call.body) == ("GET", "/v1/services", b"")
    assert "gzip" not in call.headers.get("Accept-Encoding", "")
    assert "Authorization" not in call.headers


@pytest.mark.parametrize("framing", ["chunked", "until close"])
def test_reply_without_content_length(key_proxy, metadata, framing):
    body = listing(NVCF).encode()
    if framing == "chunked":
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
        body = b"Transfer-Encoding: chunked\r\n\r\n" + chunks
    else:
        body = b"\r\n" + body
    metadata.behaviour = send_raw(b"HTTP/1.1 200 \r\n" + body)
    assert chosen(key_proxy()) == NVCF_ID


def test_mints_use_the_cache(key_proxy, metadata):
    proxy = key_proxy().ready()
    assert all(proxy.mint().token for _ in range(5))
    assert len(metadata.calls) == 1


BAD_REFRESHES = {
    "503": answer(503),
    "404": answer(404),
    "reset": reset,
    "garbage": answer(200, "garbage"),
    "empty list": answer(200, listing()),
    "our service gone": answer(200, listing(NVCT)),
}


@pytest.mark.parametrize("failure", BAD_REFRESHES)
def test_failed_refresh_keeps_the_last_good_copy_and_keeps_trying(key_proxy, metadata, failure):
    proxy = key_proxy(SERVICE_METADATA_REFRESH="50ms").ready()
    metadata.behaviour = BAD_REFRESHES[failure]
    proxy.wait_retries("metadata", 2)
    assert proxy.probe().status == 200
    assert audiences(proxy) == [NVCF_ID]

    metadata.behaviour = answer(200, listing(MOVED))
    proxy.wait_until(lambda: audiences(proxy) == ["new-audience"], "the new audience")


@pytest.fixture
def file_proxy(key_proxy):
    return lambda path, **more: key_proxy(SERVICE_METADATA_URL=None, SERVICE_METADATA_FILE=path, **more)


@pytest.mark.parametrize("start, newline", [("", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")],
                         ids=["LF", "CRLF", "BOM"])
def test_file_as_the_source(file_proxy, tmp_path, start, newline):
    text = start + listing(NVCT, NVCF).replace(", ", "," + newline) + newline
    assert chosen(file_proxy(replace_file(tmp_path / "services.json", text))) == NVCF_ID


@pytest.mark.parametrize("state", ["missing", "empty"])
def test_file_that_is_not_written_yet_is_waited_for(file_proxy, tmp_path, state):
    path = tmp_path / "services.json"
    if state == "empty":
        path.touch()
    proxy = file_proxy(path)
    assert str(path) in str(proxy.wait_retries("metadata", 2)[0])
    assert proxy.probe().status == 503
    replace_file(path, listing(NVCF))
    assert chosen(proxy) == NVCF_ID


def test_invalid_file_is_permanent(file_proxy, tmp_path):
    proxy = file_proxy(replace_file(tmp_path / "services.json", "services: []")).exits(1)
    assert "JSON" in str(proxy.logs()[-1])


def test_file_is_refreshed(file_proxy, tmp_path):
    path = mount_secret(tmp_path / "config", "services.json", listing(NVCF))
    proxy = file_proxy(path, SERVICE_METADATA_REFRESH="50ms").ready()
    mount_secret(path.parent, path.name, listing(MOVED))
    proxy.wait_until(lambda: audiences(proxy) == ["new-audience"], "the new audience")
