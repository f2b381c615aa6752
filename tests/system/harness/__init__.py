"""What the system tests share. conftest.py turns most of it into fixtures.

proxy      the binary under test: its log, its routes, and the checks made when it ends
client     HTTP as a caller speaks it, well formed or not
wire       a connection on which each byte is sent and read when the test says so
libssl     the TLS client beneath it, which can send a KeyUpdate
log_relay  a log reader that can stall
standin    a scriptable loopback server and the ways in which it can misbehave
nvcf       stand-ins for NVCF's metadata service and signing plugin
trust      the identity provider, trust files, and callers with its tokens
crypto     signing keys and a certificate authority
vault      a real Vault
node       scripts that use packages from npm
prometheus a real Prometheus
namespace  a private network with its own DNS
support    waiting, ports, files and external programs
"""

import pytest

pytest.register_assert_rewrite("harness.proxy", "harness.client", "harness.vault", "harness.wire")
