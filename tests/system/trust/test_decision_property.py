"""Random policies, claims and requests: the routes, `explain` and `test` all agree with a model."""

import json
import random
import re
import subprocess

import pytest

from harness.proxy import BINARY, SANITIZER_OPTIONS
from harness.support import PATIENCE, replace_file
from harness.trust import bearer, exchange, resolved

VALUES = ["x", "y"] * 12 + ["x:y", "x admin", "${b}", "", "é", 7, True, None, ["x"], {"x": 1}]
SCOPES = ["read", "admin", "t:${a}", {"template": "t:${a}"}, {"template": "t:${a}:${b}"}]
AUDIENCES = ["api", "x", {"template": "${b}"}, {"template": "${b}:${a}"}]


def matches(entry, claims, denying=False):
    def fits(pattern, value):
        return re.fullmatch(pattern.replace("*", ".*"), value) if isinstance(value, str) else denying
    return all(name in claims and any(fits(pattern, each) for each in
                                      (claims[name] if isinstance(claims[name], list) else [claims[name]]))
               for name, pattern in entry["claims"].items())


def fill(item, claims):
    """None if it cannot be filled."""
    if isinstance(item, str):
        return item
    values = [claims.get(name) for name in re.findall(r"\{(.)\}", item["template"])]
    if any(type(each) not in (str, int) or each == "" for each in values) or ":" in str(values[:-1]):
        return None
    return re.sub(r"\$\{(.)\}", lambda found: str(claims[found[1]]), item["template"])


def borrows(policy, rule, key, claims):
    """Whether the rule has a text only from its plain template, while that with two values can yield it."""
    plain, two_values = {"scopes": SCOPES, "audiences": AUDIENCES}[key][-2:]
    text = fill(plain, claims)
    return (plain in rule[key] and any(two_values in each[key] for each in policy["rules"])
            and re.fullmatch("t:[^:]+:.+" if key == "scopes" else "[^:]+:.+", text)
            and not any(fill(item, claims) == text for item in rule[key] if item != plain))


def model(policy, claims, request):
    if any(matches(entry, claims, denying=True) for entry in policy["deny"]):
        return "refused"
    for rule in (each for each in policy["rules"] if matches(each, claims)):
        scopes, audiences = ({fill(item, claims) for item in rule[key]} for key in ("scopes", "audiences"))
        if None in scopes | audiences or not all(re.fullmatch("[!-~]+", each) for each in scopes):
            break
        if any(borrows(policy, rule, key, claims) for key in ("scopes", "audiences")):
            break
        asked, aimed = set(request.get("scopes", scopes)), set(request.get("audiences", audiences))
        if rule.get("trim_scopes"):
            asked &= scopes
        if asked and asked <= scopes and aimed <= audiences:
            return {"rule": rule["name"], "scopes": sorted(asked), "audiences": sorted(aimed)}
        if not rule.get("continue"):
            break
    return "refused"


def random_policy(rng, idp):
    rules = [idp.rule(name=f"r{number}", claims={rng.choice("ab"): rng.choice(["x*", "y", "*"])},
                      scopes=rng.sample(SCOPES, 3), audiences=rng.sample(AUDIENCES, 2),
                      **rng.choice([{}, {"continue": True}, {"continue": True}, {"trim_scopes": True}]))
             for number in range(6)]
    deny = [{"claims": {"a": rng.choice(["y", "x:*"]), "c": "x*"}}]
    policy = {"issuers": [idp.entry()], "rules": rules, "deny": deny, "tests": []}
    for _ in range(80):
        claims = {name: rng.choice(VALUES) for name in "abc" if rng.random() < 0.9}
        pools = {"scopes": ["read", "admin", "t:x", "t:y", "t:x:y"], "audiences": ["api", "x", "y"]}
        request = {key: rng.sample(pool, rng.choice([1, 1, 2])) for key, pool in pools.items()
                   if rng.random() < 0.35}
        policy["tests"].append({"claims": {"iss": idp.issuer, "sub": "alice", **claims}, "request": request,
                                "expect": model(policy, claims, request)})
    return policy


def outcome(proxy, reply, field):
    if reply.status != 200:
        assert reply.status in (400, 403), reply.body
        return "refused"
    claims = proxy.verify(reply.json[field])
    return {"rule": proxy.wait_log(jti=claims["jti"])["rule"], "scopes": sorted(claims["scope"].split(" ")),
            "audiences": sorted(claims["aud"])}


def check_explain(path, token, request, expect):
    flags = [word for key in request for each in request[key] for word in ("--" + key[:-1], each)]
    run = subprocess.run([BINARY, "explain", *flags], input=token, text=True, capture_output=True,
                         env={**SANITIZER_OPTIONS, "TRUST_FILE": str(path)}, timeout=PATIENCE)
    assert run.returncode == (expect == "refused"), run.stdout + run.stderr
    if expect != "refused":
        assert f"granted by rule {expect['rule']}\n" in run.stdout
        for key in "scopes", "audiences":
            shown = re.search(f"^{key}: (.*)", run.stdout, re.MULTILINE)[1]
            assert sorted(shown.split()) == sorted(" ".join(expect[key]).split())


@pytest.mark.parametrize("seed", range(4))
def test_a_token_holds_only_what_its_one_rule_yields(key_proxy, launch, idp, tmp_path, seed):
    policy = random_policy(random.Random(seed), idp)
    assert 10 < sum(test["expect"] == "refused" for test in policy["tests"]) < 70
    path = replace_file(tmp_path / "trust.json", json.dumps(policy))
    assert "80 passed, 0 failed" in launch("test", path).exits(0).stdout
    proxy = resolved(key_proxy(TRUST_FILE=path, RATE_LIMIT=0), idp)
    for number, test in enumerate(policy["tests"]):
        token = idp.sign({**test["claims"], "aud": "token-issuer", "exp": 2**32})
        request, expect = test["request"], test["expect"]
        scope = " ".join(request.get("scopes", [])) or None
        reply = exchange(proxy, token, scope=scope, audience=request.get("audiences"))
        assert outcome(proxy, reply, "access_token") == expect, test
        if "audiences" not in request:
            assert outcome(proxy, bearer(proxy, token, request), "value") == expect, test
        if number % 8 == 0:
            check_explain(path, token, request, expect)
