"""What an annotated pod is given, and which pods are refused."""

import copy
import json

from harness.injection import (CA, IMAGE, PREFIX, SETTING, container, environment_of, pod, review, sidecar_of)
from harness.limits import metric
from harness.services import Application, subject_of

GUARD = "reports:8080"
EVERYTHING = {"guard": GUARD, "calls": "9001:finance/reports:8080, ops/metrics", "token": "true"}


def http(port, **members):
    return {"httpGet": {"path": "/healthz", "port": port, **members}}


def moved(number):
    return {"httpGet": {"path": f"/app-probes/{number}", "port": 15181, "scheme": "HTTP"}}


def test_the_sidecar_comes_first_is_restricted_and_keeps_its_identity_to_itself(injector, platform):
    own = {"initContainers": [container("setup")], "automountServiceAccountToken": False,
           "securityContext": {"runAsUser": 0, "seccompProfile": {"type": "Unconfined"}}}
    injected = injector.inject(pod(spec=own, **EVERYTHING))
    sidecar, setup = injected["spec"]["initContainers"]
    assert (sidecar["name"], sidecar["image"], sidecar["restartPolicy"]) == ("token-issuer", IMAGE, "Always")
    assert sidecar["securityContext"] == {
        "runAsNonRoot": True, "runAsUser": 1000, "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"}}
    assert sidecar["ports"] == [{"name": "token-probes", "containerPort": 15181, "protocol": "TCP"}]
    assert injected["metadata"]["annotations"][CA] == platform.ca_file.read_text()
    volumes = {volume["name"]: volume for volume in injected["spec"]["volumes"]}
    assert list(volumes) == [mount["name"] for mount in sidecar["volumeMounts"]]
    assert volumes["token-issuer-identity"]["projected"]["sources"] == [
        {"serviceAccountToken": {"path": "token", "audience": "token-issuer", "expirationSeconds": 6 * 3600}}]
    for each in setup, injected["spec"]["containers"][0]:
        assert each["volumeMounts"] == [
            {"name": "token-issuer-ca", "mountPath": "/run/token-issuer-ca", "readOnly": True},
            {"name": "token-issuer", "mountPath": "/run/token-issuer", "readOnly": True}]
    assert "runAsUser" not in sidecar_of(injector.inject(pod(token="true")))["securityContext"]


def test_annotations_become_settings_however_they_are_typed(injector):
    settings = environment_of(injector.inject(pod(**EVERYTHING)), "10.0.0.1,fd00::1")
    assert settings["GUARD_SERVICE"] == "finance/reports"
    assert settings["GUARD_ADDR"] == "[10.0.0.1,fd00::1]:8080"
    assert json.loads(settings["FORWARDS"]) == [
        {"listen": "127.0.0.1:9001", "url": "https://reports.finance.svc:8080", "service": "finance/reports"}]
    files = json.loads(settings["TOKEN_FILES"])
    assert [(each["path"], each["format"], each.get("audiences")) for each in files] == [
        ("/run/token-issuer/token", "raw", None), ("/run/token-issuer/header", "header", None),
        ("/run/token-issuer/ops.metrics.token", "raw", ["svc://ops/metrics"]),
        ("/run/token-issuer/ops.metrics.header", "header", ["svc://ops/metrics"])]
    untidy = pod({"Token-Issuer.Internal/GUARD": " Reports : 8080\n", PREFIX + "Token": "True\r\n",
                  PREFIX + "calls": "\ufeff 9001 : Finance / reports:8080\r\n ops/metrics, ops/metrics ,\n"})
    assert environment_of(injector.inject(untidy), "10.0.0.1,fd00::1") == settings


def test_settings_and_resources_pass_as_text(injector):
    text = '$(ISSUER_URL) $$ "\\ é'
    probe = http(8080, httpHeaders=[{"name": "X", "value": text}])
    injected = injector.inject(pod({SETTING + "oauth_client_id": text}, [container(livenessProbe=probe)],
                                   guard=GUARD, resources=' {"limits": {"memory": "128Mi"}}\n'))
    assert environment_of(injected)["OAUTH_CLIENT_ID"] == text
    assert json.loads(environment_of(injected)["APP_PROBES"]) == [probe]
    assert sidecar_of(injected)["resources"] == {"limits": {"memory": "128Mi"}}
    assert injector.leaves_alone(injected)


def test_only_probes_of_the_guarded_port_move(injector):
    helper = container("helper", restartPolicy="Always", startupProbe={"tcpSocket": {"port": 8080}})
    app = container(ports=[{"name": "web", "containerPort": 8080}], startupProbe=http(9090),
                    readinessProbe={**http("web", scheme="HTTPS"), "timeoutSeconds": 7, "periodSeconds": 3},
                    livenessProbe=http(8080, host="other.test"))
    injected = injector.inject(pod(containers=[app], spec={"initContainers": [helper]}, guard=GUARD))
    after = injected["spec"]["containers"][0]
    assert injected["spec"]["initContainers"][1]["startupProbe"] == moved(0)
    assert after["readinessProbe"] == {**moved(1), "timeoutSeconds": 7, "periodSeconds": 3}
    assert (after["startupProbe"], after["livenessProbe"]) == (app["startupProbe"], app["livenessProbe"])
    assert json.loads(environment_of(injected)["APP_PROBES"]) == [
        {"tcpSocket": {"port": 8080}}, {**http(8080, scheme="HTTPS"), "timeoutSeconds": 7}]


def test_only_a_guard_gates_readiness(injector):
    assert "readinessProbe" in sidecar_of(injector.inject(pod(guard=GUARD)))
    assert "readinessProbe" not in sidecar_of(injector.inject(pod(calls=EVERYTHING["calls"], token="true")))


def local_settings(injected, platform, directory):
    """With files of the test in place of the pod's mounts."""
    settings = environment_of(injected)
    if "TOKEN_FILES" in settings:
        settings["TOKEN_FILES"] = settings["TOKEN_FILES"].replace("/run/token-issuer", str(directory))
    return {**settings, "OAUTH_CA_FILE": platform.ca_file,
            "OAUTH_IDENTITY_FILE": platform.identity_file("finance/app")}


def test_check_accepts_the_injected_settings(injector, platform, launch, tmp_path):
    platform.change(rules=[{"name": "all", "issuer": "in-cluster", "claims": {"sub": subject_of("*")},
                            "scopes": ["read"]}])
    untidy = http(8080, path="health z/é?a=b c", scheme="HTTPS", httpHeaders=[{"name": "Host", "value": ""}])
    probed = [container(startupProbe=untidy, readinessProbe=http(8080, path=""),
                        livenessProbe={"tcpSocket": {"port": 8080}})]
    for ours in ({"guard": GUARD}, {"calls": "9001:finance/reports:80"}, {"calls": "finance/reports"},
                 {"token": "true"}, {**EVERYTHING, "calls": "9001:finance/reports:80, finance/reports"}):
        injected = injector.inject(pod(containers=probed, **ours))
        launch("check", **local_settings(injected, platform, tmp_path)).exits(0)


def test_the_injected_sidecar_guards_probes_and_holds_the_start(injector, platform, launch, own, tmp_path):
    application = own(Application()).up()
    port = application.port.number
    injected = injector.inject(pod(containers=[container(readinessProbe=http(port))],
                                   guard=f"reports:{port}", calls="finance/reports, ops/unknown"))
    paths = {kind: each["httpGet"]["path"] for kind, each in sidecar_of(injected).items() if "Probe" in kind}
    platform.issuer.stop()
    sidecar = launch(**{**local_settings(injected, platform, tmp_path), "PROBE_ADDR": "127.0.0.1:0",
                        "GUARD_LINK_LOCAL": None, "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms"})
    assert {kind: sidecar.probe(path).status for kind, path in paths.items()} == {
        "startupProbe": 503, "livenessProbe": 200, "readinessProbe": 503}
    platform.start_secure()
    sidecar.wait_until(lambda: all(sidecar.probe(path).status == 200 for path in paths.values()), "probes")
    assert (tmp_path / "finance.reports.token").stat().st_mode & 0o777 == 0o644
    probe = injected["spec"]["containers"][0]["readinessProbe"]
    assert sidecar.probe(probe["httpGet"]["path"]).status == 200
    assert [call.target for call in application.calls] == ["/healthz"]


def test_a_stale_or_forged_sidecar_is_replaced(injector):
    template = pod(containers=[container(readinessProbe=http(8080))],
                   spec={"initContainers": [container("setup")]}, **EVERYTHING)
    injected = injector.inject(template)
    forgeries = [
        lambda spec: spec["initContainers"][0].update(image="other:1"),
        lambda spec: spec["initContainers"][0].update(command=["sleep", "1d"]),
        lambda spec: spec["initContainers"][0].pop("restartPolicy"),
        lambda spec: spec["initContainers"][0]["env"].append({"name": "GUARD_ADDR", "value": "127.0.0.9:1"}),
        lambda spec: spec["initContainers"][0]["securityContext"].update(runAsUser=0),
        lambda spec: spec["initContainers"].reverse(),
        lambda spec: spec["volumes"][1].update(downwardAPI=None, configMap={"name": "other"}),
        lambda spec: spec["containers"][0].pop("volumeMounts"),
    ]
    for forge in forgeries:
        forged = copy.deepcopy(injected)
        forge(forged["spec"])
        forged["metadata"]["annotations"][CA] = "another CA"
        assert injector.inject(forged) == injected
    assert injector.inject(injected, namespace="shop") == injector.inject(template, namespace="shop")

    for change in ({PREFIX + "guard": "reports:9090"},
                   {PREFIX + "calls": "9001:a/b:80", PREFIX + "token": "false"}):
        changed = copy.deepcopy(injected)
        changed["metadata"]["annotations"].update(change)
        assert "from its template" in injector.refusal(changed)


def test_what_the_api_servers_plugins_filled_in_is_kept(injector):
    injected = injector.inject(pod(guard=GUARD))
    sidecar_of(injected)["resources"]["limits"]["cpu"] = "500m"
    sidecar_of(injected)["securityContext"]["runAsUser"] = 1000680000
    sidecar_of(injected)["imagePullPolicy"] = "Always"
    assert injector.leaves_alone(injected)


def test_a_mirrored_or_pinned_image_is_kept_and_another_version_is_not(injector):
    injected = injector.inject(pod(guard=GUARD))
    for image in "mirror.test/cache/token-issuer-proxy:1", IMAGE + "@sha256:" + "0" * 64:
        sidecar_of(injected)["image"] = image
        assert injector.leaves_alone(injected)
    for image in IMAGE + "0", "mirror.test/not-token-issuer-proxy:1", "":
        sidecar_of(injected)["image"] = image
        assert sidecar_of(injector.inject(injected))["image"] == IMAGE


def test_what_would_stop_the_sidecar_is_refused_at_admission(injector):
    for name, value in {"GUARD_HOST": "http://localhost", "FORWARDS": "[{}]", "WAIT_FOR": "db:5432",
                        "TOKEN_SCOPES": '"read"', "RETRY_STATUSES": "200", "TOKEN_TTL": "5m",
                        "TRUST_FILE": "/trust.json", "KEY_STORE": "secret:keys", "SECURE_ADDR": ":8443",
                        "TLS_CERT_FILE": "/tls.crt", "VAULT_AUTH_ROLE": "app"}.items():
        assert SETTING + name in injector.refusal(pod({SETTING + name: value}, guard=GUARD))
    assert "needs " + PREFIX + "guard" in injector.refusal(pod({SETTING + "GUARD_LOG": "all"}, token="true"))
    probe = http(8080, httpHeaders=[{"name": "X", "value": "two\nlines"}])
    assert "one line" in injector.refusal(guarded(livenessProbe=probe))


def guarded(**members):
    return pod(containers=[container(**members)], guard=GUARD)


def test_each_refusal_names_its_cause(injector):
    mounting = injector.inject(pod(guard=GUARD))
    mounts = mounting["spec"]["containers"][0]["volumeMounts"]
    mounts.append({"name": "token-issuer-identity", "mountPath": "/x"})
    cases = [
        *((pod(guard=value), '"reports:8080"') for value in
          ("", "reports", "reports:0", "reports:65536", "reports:http", "a/b:80", "a:80,b:81", "$(X):80")),
        *((pod(calls=value), "9001:finance/reports:8080") for value in
          ("", ",", "reports", "9001:a/b", "a/b:80", "a/b/c", "a/b c/d", '1:a/b":2', "0:a/b:80")),
        *((pod(token="true", resources=value), "requests and limits") for value in
          ("", "[]", '{"limit": {}}', '{"limits": 1}')),
        (pod(calls=",".join(f"a/b{n}" for n in range(16))), "at most 15"),
        (pod(token="yes"), '"true" or "false"'),
        (pod(gaurd=GUARD), "gaurd: it is unknown"),
        (pod({"envs." + PREFIX + "DEBUG": "true"}, guard=GUARD), "unknown"),
        (pod({PREFIX + "Guard": GUARD}, guard=GUARD), "twice"),
        (pod({SETTING + "guard_addr": "127.0.0.9:1"}, guard=GUARD), "the injector decides"),
        (pod({SETTING + "FORWARDS": '[{"listen": "127.0.0.1:3", "url": "https://a.test"}]'},
             calls="1:a/b:2"), "sets FORWARDS"),
        (pod({SETTING + "LD_PRELOAD": "x"}, guard=GUARD), "no such setting"),
        (pod({SETTING + "LOG_LEVEL": "loud"}, guard=GUARD), "debug"),
        (pod({SETTING + "GUARD_HOST": "x" * 20000}, guard=GUARD), "16 KiB"),
        (pod({SETTING + "LOG_LEVEL": "debug"}), "ask for no sidecar"),
        (pod(spec={"hostNetwork": True}, token="true"), "remove hostNetwork"),
        (pod(spec={"os": {"name": "windows"}}, token="true"), "Windows"),
        (pod(spec={"nodeSelector": {"kubernetes.io/os": "windows"}}, token="true"), "Windows"),
        (pod(guard="reports:15181"), "15181 is in use twice"),
        (pod(calls="15181:a/b:80"), "15181 is in use twice"),
        (pod(calls="9001:a/b:80, 9001:a/c:80"), "9001 is in use twice"),
        (pod(guard=GUARD, calls="8080:a/b:80"), "8080 is in use twice"),
        (pod(containers=[container(ports=[{"containerPort": 9001}])], calls="9001:a/b:80"),
         "9001 is in use twice"),
        (guarded(ports=[{"containerPort": 15181, "protocol": "TCP"}]), "15181 is in use twice"),
        (guarded(livenessProbe={"grpc": {"port": 8080}}), "gRPC"),
        (guarded(livenessProbe=moved(0)), "the application's port"),
        (guarded(lifecycle={"preStop": http(8080)}), "preStop hook"),
        (guarded(lifecycle={"postStart": http("web")}, ports=[{"name": "web", "containerPort": 8080}]),
         "postStart"),
        (guarded(name="token-issuer"), "rename it"),
        (pod(spec={"initContainers": [container("token-issuer", restartPolicy="Always")]}, guard=GUARD),
         "rename it"),
        (pod(spec={"volumes": [{"name": "token-issuer-ca"}]}, guard=GUARD), "volume named token-issuer-ca"),
        (guarded(volumeMounts=[{"name": "own", "mountPath": "/run//token-issuer-ca/ca.crt"}]),
         "/run/token-issuer-ca"),
        (mounting, "mount named token-issuer-identity"),
        (pod(containers=[container(f"c{n}", livenessProbe=http(8080)) for n in range(33)], guard=GUARD),
         "keep to 32"),
    ]
    for subject, words in cases:
        assert words in injector.refusal(subject)
    assert metric(injector.process, "admissions_total", outcome="refused") == len(cases)
    lines = injector.process.logs(msg="pod refused")
    assert 20 <= len(lines) < len(cases) and lines[0]["pod"] == "finance/app-"


def test_other_pods_and_operations_are_left_alone(injector):
    assert injector.leaves_alone({"metadata": {}, "spec": {"hostNetwork": True}})
    assert injector.leaves_alone(pod({"token-issuer-sidecar/ca": "x"}))
    assert injector.leaves_alone(pod(token="false"))
    assert injector.leaves_alone(pod(guard=GUARD), operation="UPDATE")
    assert metric(injector.process, "admissions_total", outcome="unchanged") == 4


def test_the_route_takes_only_reviews_and_only_on_the_secure_listener(injector):
    good = review(pod(guard=GUARD))
    for body in (b"", b"[]", {}, {**good, "apiVersion": "admission.k8s.io/v1beta1"}, review(None),
                 review(pod(), uid=1), review(pod(), kind={"kind": "Secret"})):
        assert injector.post(body).refusal == (400, "invalid_request")
    assert injector.endpoint.get("/inject").status == 405
    assert injector.process.request("POST", "/inject", good).status == 404


def test_there_is_no_route_without_the_settings(platform):
    assert platform.start_secure().secure.request("POST", "/inject", body=b"{}").status == 404
