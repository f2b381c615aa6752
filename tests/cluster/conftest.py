"""Fixtures for the tests that scripts/e2e runs on a real cluster."""

import contextlib
import os
import uuid

import pytest

from harness.crypto import new_key, pem

pytest.register_assert_rewrite("kube")
from kube import IMAGE, METADATA_URL, TOOLS, Namespace  # noqa: E402

NAMESPACES = pytest.StashKey()


def pytest_collection_modifyitems():
    if "E2E_IMAGE_ARCHIVE" not in os.environ:
        pytest.exit("run these tests with scripts/e2e, so that they never touch your current cluster", 2)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when != "teardown":
        for namespace in item.stash.get(NAMESPACES, []):
            report.sections.append((f"stdout of namespace {namespace.name}", namespace.describe()))


@pytest.fixture
def new_namespace(request):
    made = request.node.stash.setdefault(NAMESPACES, [])
    with contextlib.ExitStack() as stack:
        def make():
            made.append(stack.enter_context(contextlib.closing(Namespace(f"e2e-{uuid.uuid4().hex[:8]}"))))
            return made[-1]
        yield make


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture
def signing_key(namespace):
    key = new_key()
    namespace.secret("signing-keys", {"keys.pem": pem(key)})
    return key


@pytest.fixture
def values(signing_key):
    """The least that installs the chart."""
    return {
        "image": IMAGE, "tests": {"image": TOOLS}, "metadata": {"url": METADATA_URL},
        "signer": {"key": {"secretName": "signing-keys"}}, "callers": {"allowAnonymous": True},
    }
