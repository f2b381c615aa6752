"""A forward gives a service's token only to that service's guard."""

import pytest

from harness.services import CALLER, SERVICE, Application, allow, host_of, service, subject_of

OTHER = "finance/ledger"


@pytest.fixture
def issuer(platform):
    rule = {"issuer": "in-cluster", "claims": {"sub": subject_of(CALLER)}, "scopes": ["read"]}
    return platform.start_secure(service(allow(CALLER)), service(allow(CALLER), name=OTHER, mode="audit"),
                                 rules=[rule])


def test_not_to_the_guard_of_another_service(issuer, application):
    """That guard is in audit mode, so it would pass on whatever reached it."""
    guard = issuer.guard(application.url, OTHER)
    wrong, right = issuer.forwards([{"url": guard.secure_url, "service": name} for name in (SERVICE, OTHER)])
    assert wrong.get("/wrong").status == 502
    assert right.get("/right").status == 200
    assert [call.target for call in application.calls] == ["/right"]


def test_not_to_a_server_that_a_public_ca_has_certified_for_the_name(issuer, own, authority):
    server = own(Application(authority.server_context(hosts=(host_of(SERVICE), "127.0.0.1")))).up()
    to_service, to_any_api = issuer.forwards(
        [{"url": server.url, "service": SERVICE}, {"url": server.url, "scopes": ["read"]}],
        SSL_CERT_FILE=authority.file)
    assert to_service.get("/service").status == 502
    assert server.connections == 1
    assert to_any_api.get("/api").status == 200  # so the system's store does have that CA
    assert [call.target for call in server.calls] == ["/api"]


def test_not_to_a_server_that_speaks_only_plain_http(issuer, application):
    received = []
    application.on_connect = lambda call: received.append(call.body) or call.reply(400)
    assert issuer.forward(f"https://{application.port.address}").get().status == 502
    assert [first[:2] for first in received] == [b"\x16\x03"]  # one ClientHello, and no second try
