"""A service moves from nginx and a gate to a guard, by the steps of docs/recipes.md, while it is called."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from harness.client import Connection
from harness.gateways import Gateway
from harness.limits import metric
from harness.programs import HOST, Recipe
from harness.services import allow, subject_of
from harness.standin import Server
from harness.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.private_network]


def get(url, target, token=None):
    with Connection(url) as connection:
        return connection.request("GET", target, None, {"Authorization": f"Bearer {token}"} if token else {})


class Caller:
    """Keeps calling the URL in `route`, with the token there. Every answer must be a 200 that names it."""

    def __init__(self, account, target, *route):
        self.account, self.route, self._target, self._calls = account, route, target, 0
        self._stopping, self._pool = threading.Event(), ThreadPoolExecutor(1)
        self._running = self._pool.submit(self._keep_calling)

    def _keep_calling(self):
        while not self._stopping.wait(0.02):
            url, token = self.route
            reply = get(url, self._target, token)
            assert (reply.status, reply.body.decode()) == (200, subject_of(self.account))
            self._calls += 1

    def goes_on(self):
        goal = self._calls + 5
        wait_for(lambda: self._running.done() or self._calls >= goal, f"calls of {self.account}")
        assert not self._running.done(), self._running.result()

    def close(self):
        self._stopping.set()
        self._pool.shutdown()
        self._running.result()


def test_no_call_fails_on_the_way(platform, network, own, tmp_path):
    def prepared(call):
        """Step 1."""
        token = call.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            call.reply(200, call.headers["X-Auth-Subject"] or platform.issuer.verify(token)["sub"])
        except jwt.PyJWTError:
            call.reply(401, "the application refuses")

    def gateway_to(name, pod, address):
        return own(Gateway("nginx", tmp_path / name, platform.issuer, pod,
                           lambda text: text.replace("127.0.0.1:9000", f"{address}:9000"))).ready()

    def refusals():
        lines = guard.logs(msg="request refused", mode="audit")
        return {(line.get("caller"), line["path"]) for line in lines}

    old_pod, new_pod = own(Server(prepared)).up(), own(Server(prepared)).up()
    platform.document.update(gates=[{"name": "reports", "scopes": ["read"]}], rules=[
        {"issuer": "in-cluster", "claims": {"sub": subject_of("shop/*")}, "scopes": ["read"]}])
    recipe = Recipe(platform, network, "Move from a gate to a guard", {":8080": f":{new_pod.port.number}"})
    before = gateway_to("before", old_pod, "127.0.0.1")
    # The page's policy forgets the second.
    callers = [own(Caller(account, target, before.url, platform.identity(account)))
               for account, target in (("shop/web", "/reports/today"), ("shop/batch", "/export"))]

    def all_go_on():
        for caller in callers:
            caller.goes_on()
    all_go_on()

    # Step 3. A second nginx stands for the Service's change of endpoints.
    guard, guard_url = recipe.guard(), f"http://{HOST}:{new_pod.port.number}"
    after = gateway_to("after", new_pod, HOST)
    for caller in callers:
        caller.route = after.url, caller.route[1]
    all_go_on()
    old_pod.close()
    assert {caller for caller, _ in refusals()} == {None}
    assert not any(call.headers["X-Auth-Subject"] or call.headers["X-Auth-Scopes"] for call in new_pod.calls)
    assert get(guard_url, "/reports/today").body == b"the application refuses"

    # Step 4.
    for port, caller in enumerate(callers, 9001):
        caller.route = recipe.sidecar(caller.account, port), None
        all_go_on()

    # Step 5.
    assert {each for each in refusals() if each[0]} == {(subject_of("shop/batch"), "/export")}
    recipe.policy["spec"]["allow"].append(allow("shop/batch", "GET /export"))
    recipe.apply()
    guard.wait_log(msg="request admitted", caller=subject_of("shop/batch"))

    # Step 6.
    recipe.policy["spec"]["mode"] = "enforce"
    recipe.apply()
    guard.wait_until(lambda: metric(guard, "guard_audit_mode") == 0, "the guard to enforce")
    all_go_on()
    assert after.request(platform.identity("shop/web"), target="/reports/today").status == 401
    assert get(callers[0].route[0], "/export").status == 403
    platform.change(gates=None)
    all_go_on()
    for caller in callers:
        caller.close()
