"""AccessPolicies in the stand-in API server, and an issuer that watches them."""

import time

from harness.inquiries import get_view
from harness.limits import metric
from harness.services import CALLER, SERVICE, allow


def resource(name=SERVICE, spec=None, created=0, **metadata):
    """By default it admits CALLER. The greater `created`, the younger it is."""
    namespace, _, own = name.partition("/")
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1700000000 + created))
    return {"metadata": {"namespace": namespace, "name": own, "creationTimestamp": stamp, **metadata},
            "spec": {"allow": [allow(CALLER)]} if spec is None else spec}


def typical(index, size=800):
    """One of many, ten to a namespace, whose strings add up to about that size."""
    requests = [f"GET /reports/{i}/".ljust(38, "x") for i in range(size // 40)]
    return resource(f"team-{index // 10}/service-{index % 10}", {"allow": [allow(CALLER, *requests)]}, index)


class Policies:
    def __init__(self, platform):
        self.platform, self.server = platform, platform.cluster.collection("accesspolicies")
        platform.settings["ACCESS_POLICIES"] = "true"

    @property
    def issuer(self):
        return self.platform.issuer

    def put(self, *arguments, **named):
        return self.server.put(resource(*arguments, **named))

    def delete(self, name=SERVICE):
        self.server.delete(*reversed(name.split("/")))

    def status(self, name=SERVICE):
        return self.server.get(*reversed(name.split("/"))).get("status")

    def wait_reason(self, reason, name=SERVICE):
        """Returns the Ready condition."""
        self.issuer.wait_until(lambda: (status := self.status(name)) and
                               status["conditions"][0]["reason"] == reason, f"{name} to be {reason}")
        return self.status(name)["conditions"][0]

    def wait_answer(self, status, name=SERVICE, caller=CALLER):
        self.issuer.wait_until(lambda: self.platform.ask(caller, name).status == status,
                               f"{status} for {name}")

    def count(self, state):
        return metric(self.issuer, "access_policies", state=state)

    def view(self, name=SERVICE, guard=None):
        return get_view(self.issuer, self.platform.identity(guard or name), name)

    def settle(self, name="marker/marker"):
        """Returns once the issuer has seen all that was put so far."""
        caller = f"marker/v{self.server.version}"
        self.put(name, {"allow": [allow(caller)]}, created=-1)
        self.wait_answer(200, name, caller)
