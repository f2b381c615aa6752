"""A real CPU limit, as the kubelet sets it."""

import contextlib
import uuid
from pathlib import Path

import pytest

ROOT = Path("/sys/fs/cgroup")


class CpuLimit:
    def __init__(self, proxy, millicores):
        self._pid = str(proxy.process.pid)
        version_1 = (ROOT / "cpu/cpu.cfs_quota_us").exists()
        self._group = (ROOT / "cpu" if version_1 else ROOT) / f"token-issuer-test-{uuid.uuid4().hex[:8]}"
        try:
            self._group.mkdir()
        except OSError as error:
            pytest.skip(f"cannot make a cgroup: {error}")
        (self._group / ("cpu.cfs_quota_us" if version_1 else "cpu.max")).write_text(str(millicores * 100))
        (self._group / "cgroup.procs").write_text(self._pid)

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            (self._group.parent / "cgroup.procs").write_text(self._pid)
        self._group.rmdir()
