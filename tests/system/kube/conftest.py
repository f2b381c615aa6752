import json

import pytest

from harness.services import allow, service


class TrustConfigMap:
    """The platform's trust file, as the ConfigMap auth/trust."""

    def __init__(self, platform, key_proxy):
        self._platform, self._key_proxy = platform, key_proxy
        self.server = platform.cluster.collection("configmaps")
        self.settings = {**platform.settings, "TRUST_FILE": "configmap:trust", "RETRY_INITIAL": "20ms",
                         "RETRY_MAX": "100ms"}

    def put(self, text, **metadata):
        return self.server.put({"metadata": {"name": "trust", "namespace": "auth", **metadata},
                                "data": {"trust.json": text}})

    def text(self, account="shop/web", **sections):
        return json.dumps({**self._platform.document, "services": [service(allow(account))], **sections})

    def admit(self, account="shop/web", **sections):
        return self.put(self.text(account, **sections))

    def start(self, **settings):
        self._platform.issuer = self._key_proxy(**{**self.settings, **settings})
        return self._platform.issuer

    def wait_admitted(self, account):
        self._platform.issuer.wait_until(lambda: self._platform.ask(account).status == 200, account)


@pytest.fixture
def trust(platform, key_proxy):
    return TrustConfigMap(platform, key_proxy)
