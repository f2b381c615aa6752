"""The schema refuses all that the parser would. tests/cluster tries its CEL on a real API server."""

import random
import re

import jsonschema
import pytest

from harness.charts import CLUSTER, render
from policy_cases import ACCEPTED, REFUSED, one
from policy_rig import resource

pytestmark = pytest.mark.slow
LEFT_TO_CEL = {"no-caller", "not-anonymous", "too-many-callers", "too-many-values", "too-large"}


def as_go_matches(validator, pattern, value, schema):
    """Python's $ also matches before a final newline."""
    if isinstance(value, str) and not re.search(re.sub(r"\$(?=\||$)", r"\\Z", pattern), value):
        yield jsonschema.ValidationError(pattern)


@pytest.fixture(scope="module")
def schema():
    definition = render(CLUSTER, "accessPolicies.enabled=true")["CustomResourceDefinition"]
    validator = jsonschema.validators.extend(jsonschema.Draft4Validator, {"pattern": as_go_matches})
    return validator(definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"])


def test_both_agree_on_the_listed_cases(schema, policies):
    for name, spec in ACCEPTED:
        assert schema.is_valid(policies.put(f"good/{name}", spec)), name
    for name, spec in REFUSED:
        assert schema.is_valid(policies.put(f"bad/{name}", spec)) == (name in LEFT_TO_CEL), name
    policies.platform.start()
    assert (policies.count("in_force"), policies.count("invalid")) == (len(ACCEPTED), len(REFUSED))
    for name in ("good/accounts", "good/largest", "good/most-entries"):
        policies.wait_reason("InForce", name)
        schema.validate({**resource(), "status": policies.status(name)})


def test_both_agree_on_random_requests_and_on_escapes(schema, policies):
    rng = random.Random(1)
    pieces = ["/", "/", "/", "*", ".", ";", "a", "%", "%2e", "%20", "%3B", " ", "GET ", "-", "%C3%A9", "%A9"]
    requests = {rng.choice(["/", "PUT /", ""]) + "".join(rng.choices(pieces, k=rng.randint(0, 5)))
                for _ in range(3000)}
    requests |= {f"/a{chr(i)}" for i in range(1, 128)} | {f"/a%{i:02x}" for i in range(256)}
    requests |= {f"/%{first:X}%{second:X}" + tail for first in range(0xC0, 0xF6)
                 for second in (0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0)
                 for tail in ("", "%A7", "%A8", "%A9", "%80%80")}
    valid = 0
    for i, request in enumerate(sorted(requests)):
        item = resource(f"n{i}/a", one(requests=[request]))
        if schema.is_valid(item):
            policies.server.put(item)
            valid += 1
            requests.remove(request)
    policies.platform.start()
    assert valid > 300 and (policies.count("in_force"), policies.count("invalid")) == (valid, 0)
    for i, request in enumerate(requests):
        policies.put(f"refused/a{i}", one(requests=[request]))
    policies.settle()
    assert policies.count("invalid") == len(requests)
