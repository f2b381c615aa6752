"""Three Raft nodes lose their leader. With -s, this prints the figures of docs/performance.md."""

import time

import pytest

from harness.proxy import ISSUER, verify
from harness.steady_load import SteadyLoad
from harness.support import wait_for
from harness.vault_servers import RaftNode, form_cluster
from harness.vault_setup import JwtAuth, Transit


@pytest.mark.slow
def test_leader_is_killed_under_load(transit_proxy, own, tmp_path):
    nodes = [own(RaftNode(tmp_path)) for _ in range(3)]
    form_cluster(*nodes)
    leader = wait_for(lambda: next((node for node in nodes if node.leads), None), "a leader")
    transit, auth = Transit(leader), JwtAuth(leader, tmp_path)
    auth.set_role(transit.name)
    standby = next(node for node in nodes if node is not leader)
    proxy = transit_proxy(transit, VAULT_ADDR=standby.url, **auth.settings).ready()

    with SteadyLoad(proxy, callers=8) as load:
        load.wait_replies(200)
        killed_at = time.monotonic()
        leader.kill()
        load.wait_replies(200)

    failures = load.failures
    served = [each for each in load.outcomes if each.reply.status == 200]
    resumed_at = min(each.answered for each in served if each.sent > killed_at + 0.1)
    failing_for = failures[-1].answered - min(each.sent for each in failures) if failures else 0
    print(f"\n{len(failures)} of {len(load.outcomes)} requests failed, over {failing_for:.1f} s; "
          f"tokens flowed again {resumed_at - killed_at:.1f} s after the kill; "
          f"slowest reply {max(each.answered - each.sent for each in load.outcomes):.1f} s")

    # An election may outlast a mint's 5 s, but no request may be refused without having waited for it.
    for failure in failures:
        assert failure.reply.refusal == (503, "signer_unavailable")
        assert failure.answered - failure.sent > 3, failure.reply.text
    keys = proxy.ready().published_keys()
    for outcome in served:
        verify(outcome.reply.token, keys, ISSUER)
