"""The recipes of docs/recipes.md in which one end is outside the cluster."""

import base64
import json
import os
import secrets
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import pytest
import yaml

from harness.client import Connection
from harness.manual import printed
from harness.oauth import OidcProvider
from harness.programs import HOST, Recipe
from harness.proxy import BINARY, SANITIZER_OPTIONS, SANITIZER_REPORT
from harness.services import Endpoint
from harness.support import replace_file, require_program
from harness.trust import FORM, Provider

pytestmark = pytest.mark.slow


class Actions(Provider):
    """GitHub's issuer, and the route at which a job gets its identity."""

    def __init__(self):
        super().__init__()
        self._jobs = {}

    def job(self, repository="acme/app", branch="main", owner="123456"):
        """The variables that the runner sets."""
        secret = secrets.token_hex()
        self._jobs[f"Bearer {secret}"] = {"sub": f"repo:{repository}:ref:refs/heads/{branch}",
                                          "repository_owner_id": owner}
        return {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": secret,
                "ACTIONS_ID_TOKEN_REQUEST_URL": self.url + "/identity?api-version=2.0"}

    def route(self, call):
        target = urlsplit(call.target)
        if target.path != "/identity":
            return super().route(call)
        (audience,), claims = parse_qs(target.query)["audience"], self._jobs[call.headers["Authorization"]]
        call.reply(200, {"value": self.token(lifetime=300, aud=audience, **claims)})


@pytest.mark.private_network
def test_only_one_branch_of_our_repository_may_call(platform, network, programs, application, own):
    require_program("jq")
    heading, actions = "Call a service from a CI job", own(Actions()).up()
    entry = json.loads(printed("recipes.md", heading, "json")[0])
    platform.document["issuers"].append({**entry, "url": actions.url})
    places = {"deploy.example": HOST, ":8080": f":{application.port.number}"}
    recipe = Recipe(platform, network, heading, places)
    recipe.guard()
    platform.issuer.wait_log(msg="dependency ready", issuer=actions.url)
    (programs.directory / "ca.pem").write_text(platform.ca_file.read_text())

    def run(job, script=recipe.block("sh"), **options):
        output = programs.run("sh", "-c", script, **options, **job, **SANITIZER_OPTIONS,
                              PATH=f"{BINARY.parent}:{os.environ['PATH']}")
        assert not SANITIZER_REPORT.search(output), output
        return output

    assert json.loads(run(actions.job())) == {"method": "POST", "target": "/releases"}
    # The last has our name, as one who took it over would, so only for_services stops it.
    for stranger in actions.job(branch="topic"), actions.job("acme/other"), actions.job(owner="999"):
        assert "admits this identity" in run(stranger, succeeds=False)
    assert "403" in run(actions.job(), recipe.block("sh").replace("/releases", "/users"), succeeds=False)
    (call,) = application.calls
    assert call.headers["X-Auth-Subject"] == "ci:repo:acme/app:ref:refs/heads/main"
    assert (call.body, call.headers["Authorization"]) == (b"version=42", None)


def test_an_outside_api_gets_a_token_of_its_own_server(launch, application, own, idp, port, tmp_path):
    client, secret = "by-secret: a+b", secrets.token_hex()
    oidc = own(OidcProvider(tmp_path, idp.keys, secret))
    basic = base64.b64encode(f"{quote(client)}:{secret}".encode()).decode()

    def introspect(call):
        form = urlencode({"token": call.headers["Authorization"].removeprefix("Bearer ")})
        with Connection(oidc.url) as connection:
            call.reply(200, connection.request("POST", "/token/introspection", form,
                                               {**FORM, "Authorization": f"Basic {basic}"}).json)
    application.behaviour = introspect

    (text,) = printed("recipes.md", "Forward to an outside API")
    places = {"https://login.partner.example": oidc.url, "https://api.partner.example": application.url,
              "shop-web": json.dumps(client), "127.0.0.1:9002": port.address,
              "/run/partner/secret": replace_file(tmp_path / "secret", secret + "\n")}
    for example, actual in places.items():
        text = text.replace(example, str(actual))
    forward = Endpoint(port)
    forward.process = launch(**{each["name"]: each["value"] for each in yaml.safe_load(text)["env"]})
    forward.process.wait_log(msg="token issued")
    seen = forward.listening().get("/orders").json
    assert (seen["active"], seen["client_id"], seen["scope"]) == (True, client, "read")
