"""What the system tests share. conftest.py turns most of it into fixtures.

proxy      the binary under test: its log, its routes, and the checks made when it ends
client     HTTP as a caller speaks it, well formed or not
standin    a scriptable loopback server and the ways in which it can misbehave
nvcf       stand-ins for NVCF's metadata service and signing plugin
crypto     signing keys and a certificate authority
vault      a real Vault
namespace  a private network with its own DNS
support    waiting, ports, files and external programs
"""

import pytest

pytest.register_assert_rewrite("harness.proxy", "harness.client", "harness.vault")
