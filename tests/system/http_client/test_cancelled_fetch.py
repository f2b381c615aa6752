"""A fetch that is cancelled gives its connection back."""

import pytest

from harness.standin import Server, hang

pytestmark = pytest.mark.libraries


def test_removing_an_issuer_closes_the_connection_of_its_fetch(trusting, idp, trust_file, own):
    hung = own(Server(hang)).up()
    proxy = trusting(idp, entry={"subject_prefix": "idp:"}).ready()
    kept = idp.entry(subject_prefix="idp:")
    trust_file.write([kept, idp.entry(url=hung.url, subject_prefix="hung:", resolve="background")],
                     [idp.rule()])
    proxy.wait_until(lambda: hung.calls, "the fetch")
    trust_file.write([kept], [idp.rule()])
    proxy.wait_until(lambda: hung.calls[0].socket.fileno() < 0, "its connection to be closed")
