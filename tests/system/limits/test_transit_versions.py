"""The release build and a Transit key with as many versions as a reply can hold."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from harness.limits import MIB, cpu_seconds
from harness.standin import Gate
from harness.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("release_build")]

PROBE_BUDGET = 0.3  # seconds of CPU, as in test_overload.py


def new_public_key(curve):
    key = ec.generate_private_key(curve).public_key()
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


@pytest.mark.parametrize("curve", [ec.SECP256R1(), ec.SECP521R1()], ids=["P-256", "P-521"])
def test_first_read_of_the_most_versions_holds_up_no_probe(transit_proxy, transit, relay, curve):
    versions, size = {}, 0
    while size < MIB - 4096:
        number = str(len(versions) + 2)
        versions[number] = {"certificate_chain": "", "creation_time": "2001-01-01T00:00:00.123456789Z",
                            "name": "P-256", "public_key": new_public_key(curve)}
        size += len(json.dumps({number: versions[number]}))
    relay.faults["/keys/"] = gate = Gate(relay.editing(lambda data: data["keys"].update(versions)))
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url)
    gate.wait_held()
    costs = []

    def has_read_the_key():
        before = cpu_seconds(proxy)
        proxy.probe()
        costs.append(cpu_seconds(proxy) - before)
        return relay.calls_to("capabilities")

    gate.open()
    wait_for(has_read_the_key, "the key to be read")
    assert max(costs) < PROBE_BUDGET
