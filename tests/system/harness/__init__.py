"""What the system tests share. conftest.py turns most of it into fixtures."""

import pytest

pytest.register_assert_rewrite("harness.proxy", "harness.client", "harness.vault", "harness.wire")
