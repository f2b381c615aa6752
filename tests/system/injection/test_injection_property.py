"""For seeded random pods: injecting twice equals injecting once, and nothing else in the pod changes."""

import copy
import json
import random

import pytest

from harness.injection import CA, SETTING, container, environment_of, pod

PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
OURS = ("token-issuer", "token-issuer-ca", "token-issuer-identity")
TEXTS = ("", "$(POD_IPS)", "$$", "a$", '"\\', "<é\U0001f511>", "~1/")


def some(rng, **members):
    return {name: value for name, value in members.items() if rng.random() < 0.5}


def random_probe(rng):
    port = rng.choice((8080, "web", 9090, "other"))
    details = some(rng, path="/" + rng.choice(TEXTS), scheme="HTTPS",
                   httpHeaders=[{"name": "X", "value": rng.choice(TEXTS)}])
    action = rng.choice(({"httpGet": {"port": port, **details}}, {"tcpSocket": {"port": port}},
                         {"exec": {"command": ["true"]}}, {"grpc": {"port": 9090}}))
    return {**action, **some(rng, timeoutSeconds=4, periodSeconds=5, futureField=[1.5, None])}


def random_container(rng, name):
    ports = [{"name": "other", "containerPort": 9090}, {"name": "web", "containerPort": 8080}]
    return container(name, ports=ports,
                     **some(rng, volumeMounts=[{"name": "data", "mountPath": "/run/token-issuer-data"}],
                            restartPolicy="Always", futureField={"name": "token-issuer"},
                            env=[{"name": "A", "value": rng.choice(TEXTS)}],
                            **{kind: random_probe(rng) for kind in PROBES}))


def random_pod(rng):
    ours = some(rng, guard="reports:8080", token="true", calls=rng.choice(("a/b", "1:a/b:2", "1:a/b:2,c/d")))
    spec = some(rng, initContainers=[random_container(rng, f"init{n}") for n in range(rng.randint(1, 2))],
                volumes=[{"name": "data", "emptyDir": {}}], securityContext={"runAsUser": rng.choice((0, 5))},
                hostNetwork=False, futureField=2 ** 62)
    annotations = some(rng, **{"other/x": rng.choice(TEXTS), SETTING + "OAUTH_CLIENT_ID": rng.choice(TEXTS)})
    return pod(annotations, [random_container(rng, f"app{n}") for n in range(rng.randint(1, 3))], spec,
               **(ours or {"guard": "reports:8080"}))


def own_containers(subject):
    return subject["spec"].get("initContainers", []) + subject["spec"]["containers"]


def drop_ours(holder, key):
    holder[key] = [each for each in holder[key] if each["name"] not in OURS]
    if not holder[key]:
        del holder[key]


def undone(injected):
    """Without what the injector may add, and with each moved probe as the sidecar would make it."""
    repeated = json.loads(environment_of(injected).get("APP_PROBES", "[]"))
    subject = copy.deepcopy(injected)
    del subject["metadata"]["annotations"][CA]
    drop_ours(subject["spec"], "initContainers")
    drop_ours(subject["spec"], "volumes")
    for each in own_containers(subject):
        drop_ours(each, "volumeMounts")
        for probe in (each[kind] for kind in PROBES if kind in each):
            if probe.get("httpGet", {}).get("port") == 15181:
                entry = repeated[int(probe.pop("httpGet")["path"].removeprefix("/app-probes/"))]
                assert entry.get("timeoutSeconds") == probe.get("timeoutSeconds")
                probe.update(entry)
    return subject


def actions(subject):
    return [each[kind][action] for each in own_containers(subject) for kind in PROBES
            for action in ("httpGet", "tcpSocket") if action in each.get(kind, {})]


@pytest.mark.slow
def test_injection_is_idempotent_and_changes_nothing_else(injector):
    for seed in range(150):
        subject = random_pod(random.Random(seed))
        injected = injector.inject(subject)
        assert injector.leaves_alone(injected), seed
        if "GUARD_SERVICE" in environment_of(injected):
            assert not [action for action in actions(injected) if action["port"] in (8080, "web")], seed
            for action in actions(subject):
                action["port"] = 8080 if action["port"] == "web" else action["port"]
        assert undone(injected) == subject, seed
