"""The probe routes, their own listener, and the `probe` subcommand."""

import re

import pytest

from harness.client import Connection
from harness.proxy import JWKS_ROUTE, KEYS_ROUTE
from harness.standin import Server, answer, hang


def test_healthy_probes_say_ok(key_proxy):
    proxy = key_proxy().ready()
    for route in ("/livez", "/healthz", "/readyz", "/livez?x=1"):
        reply = proxy.get(route)
        assert (reply.status, reply.body) == (200, b"OK")
        assert reply.headers.get_content_type() == "text/plain"


def test_verbose_lists_every_check(key_proxy, metadata):
    metadata.behaviour = answer(502)
    proxy = key_proxy()
    proxy.wait_retries("metadata")
    reply = proxy.get("/readyz?verbose")
    assert reply.status == 503
    assert {"[+]signer ok", "[+]shutdown ok"} <= set(reply.text.splitlines())
    [failed] = [line for line in reply.text.splitlines() if line.startswith("[-]")]
    assert failed.startswith("[-]metadata failed: ") and "502" in failed

    metadata.behaviour = metadata.list_services
    reply = proxy.ready().get("/readyz?verbose")
    assert reply.status == 200
    assert "[+]metadata ok" in reply.text and "[-]" not in reply.text


def test_exclude_skips_the_named_checks_only(plugin_proxy, metadata, plugin):
    metadata.down()
    plugin.down()
    proxy = plugin_proxy()
    for query, status in [
        ("exclude=metadata", 503), ("exclude=signer", 503), ("exclude=meta&exclude=sign", 503),
        ("exclude=", 503), ("exclude=metadata&exclude=signer", 200),
        ("verbose&exclude=signer&exclude=metadata", 200),
    ]:
        assert proxy.get(f"/readyz?{query}").status == status, query


def test_probe_listener_issues_no_tokens(key_proxy):
    proxy = key_proxy(PROBE_ADDR="127.0.0.1:0").ready()
    assert proxy.probe_url != proxy.url
    assert proxy.probe("/livez").status == proxy.probe("/healthz").status == 200
    assert proxy.probe(JWKS_ROUTE).status == 200
    with Connection(proxy.probe_url) as caller:
        assert caller.request("POST", KEYS_ROUTE).status == 404
    assert proxy.mint().token
    assert proxy.get("/statusz").status == proxy.get("/metrics").status == 404


def test_subcommand_exits_by_the_answer(key_proxy, metadata, launch):
    metadata.down()
    proxy = key_proxy()
    address = {"LISTEN_ADDR": proxy.address()}
    unready = launch("probe", **address).exits(1)
    assert "metadata" in unready.stdout
    launch("probe", "/livez", **address).exits(0)
    launch("probe", "/readyz?exclude=metadata", **address).exits(0)
    launch("probe", "/nothing", **address).exits(1)
    launch("probe", proxy.url + "/livez").exits(0)
    metadata.up()
    proxy.ready()
    launch("probe", **address).exits(0)


def test_subcommand_prefers_the_probe_address_and_uses_no_proxy(launch, own, port):
    server = own(Server(answer(200, "OK"))).up()
    launch("probe", LISTEN_ADDR=port.address, PROBE_ADDR=server.port.address,
           http_proxy=f"http://{port.address}").exits(0)
    assert [(call.method, call.target) for call in server.calls] == [("GET", "/readyz")]


@pytest.mark.private_network
@pytest.mark.parametrize("address", [None, ":9000", "0.0.0.0:9000", "[::]:9000"])
def test_subcommand_reaches_a_wildcard_listener(plugin_proxy, launch, address):
    plugin_proxy(LISTEN_ADDR=address, ALLOW_ANONYMOUS="true").ready()
    launch("probe", LISTEN_ADDR=address).exits(0)


def test_subcommand_fails_when_nothing_listens(launch, port):
    assert re.search("refused|connect", launch("probe", LISTEN_ADDR=port.address).exits(1).stdout)


@pytest.mark.parametrize("wait", [[], ["--wait"]], ids=["once", "wait"])
def test_subcommand_gives_up_at_its_timeout(launch, own, wait):
    server = own(Server(hang)).up()
    launch("probe", *wait, "--timeout", "300ms", server.url + "/readyz").exits(1)


def test_subcommand_waits_for_a_proxy_that_starts_later(key_proxy, metadata, launch, port):
    metadata.down()
    waiter = launch("probe", "--wait", LISTEN_ADDR=port.address)
    key_proxy(LISTEN_ADDR=port.address).wait_retries("metadata", 5)
    assert waiter.running
    metadata.up()
    waiter.exits(0)


@pytest.mark.parametrize("arguments", [["--timeout", "soon"], ["--timeout"], ["--wat"], ["/a", "/b"]])
def test_subcommand_refuses_bad_arguments(launch, port, arguments):
    assert launch("probe", *arguments, LISTEN_ADDR=port.address).exits(2).stderr


def test_probe_prints_a_long_answer_whole(key_proxy, launch):
    proxy = key_proxy().ready()
    printed = launch("probe", proxy.url + "/metrics").exits(0).stdout
    names = [line for line in proxy.probe("/metrics").text.splitlines() if line.startswith("# TYPE")]
    assert len(printed) > 4096 and [name for name in names if name not in printed] == []


def test_probe_says_when_it_cuts_an_answer(launch, metadata):
    metadata.behaviour = answer(200, "x" * (5 << 20))
    printed = launch("probe", metadata.url).exits(0).stdout
    assert len(printed) < 4.1 * (1 << 20) and printed.endswith("(only the first 4 MiB are shown)\n")
