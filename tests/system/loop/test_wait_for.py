"""WAIT_FOR."""

import pytest

from harness.limits import metric
from harness.standin import Server, answer, redirect


@pytest.mark.parametrize("scheme", ["http", "https", "tcp"])
def test_no_token_before_it_answers_and_no_question_after(key_proxy, own, authority, tmp_path, scheme):
    service = own(Server(answer(204), authority.server_context() if scheme == "https" else None))
    early = own(Server(answer(200))).up()
    url, file = f"{scheme}://{service.port.address}", tmp_path / "token"
    proxy = key_proxy(WAIT_FOR=f"{early.url}/ready , {url}", SSL_CERT_FILE=authority.file, TOKEN_FILE=file,
                      TOKEN_TTL="2s")
    proxy.wait_until(lambda: metric(proxy, "dependency_ready", kind="service") == 1, "the early service")
    assert proxy.mint().status == 503 and not file.exists()
    assert f"[-]services failed: {url}" in proxy.probe("/readyz?verbose").text
    service.up()
    first = proxy.ready() and file.read_text()
    service.down()
    attempts = metric(proxy, "dependency_attempts_total", kind="service")
    proxy.wait_until(lambda: file.read_text() != first, "a renewal")
    assert proxy.ready().mint().token
    assert metric(proxy, "dependency_attempts_total", kind="service") == attempts
    assert [(call.method, call.target) for call in early.calls] == [("GET", "/ready")]
    assert len(service.calls) == (scheme != "tcp")


def test_every_other_status_is_waited_out(key_proxy, own):
    service = own(Server(answer(200, b"x" * (2 << 20)))).up()
    service.script.extend([answer(404), answer(401), answer(500), redirect("/elsewhere")])
    key_proxy(WAIT_FOR=service.url).ready()
    assert [call.target for call in service.calls] == ["/"] * 5


def test_what_ends_the_process(key_proxy, own, authority, port):
    untrusted = own(Server(answer(200), authority.server_context())).up()
    last = key_proxy(WAIT_FOR=untrusted.url).exits(1).logs()[-1]
    assert last["msg"] == "dependency failed for good" and "SSL_CERT_FILE" in last["error"]
    last = key_proxy(WAIT_FOR=f"tcp://{port.address}", STARTUP_TIMEOUT="200ms").exits(1).logs()[-1]
    assert "STARTUP_TIMEOUT" in last["msg"] and port.address in last["error"]


@pytest.mark.parametrize("entry", ["{}", "ftp://{}", "tcp://127.0.0.1", "tcp://{}/path", "http://", ","])
def test_bad_entry(key_proxy, port, entry):
    assert "WAIT_FOR" in key_proxy(WAIT_FOR=entry.format(port.address)).exits(2).stderr


def test_check_asks_each_once(key_proxy, own, port):
    service = own(Server(answer(200))).up()
    report = key_proxy("check", WAIT_FOR=f"{service.url},tcp://{port.address}").exits(1).stdout
    assert f"[+]service {service.url}" in report and f"[-]service tcp://{port.address} failed" in report
    assert len(service.calls) == 1
