"""No caller gets in by an unverified address, a hidden claim, another's name or a change of prefix."""

import json

import pytest

from harness.gates import Gated, ask
from harness.support import replace_file
from harness.trust import Provider, bearer, explain

A, B = "https://a.test", "https://b.test"
ANYONE = {"sub": "*"}
STAFF = {"email": "*@corp.test"}
UNVERIFIED = {"email": "eve@corp.test", "email_verified": False}


def template(text):
    return {"template": text}


def issuer(url=A, **more):
    return {"url": url, "audiences": ["x"], **more}


def rule(claims=ANYONE, **more):
    return {"issuer": A, "claims": claims, "scopes": ["read"], **more}


@pytest.fixture
def gated(key_proxy, tmp_path, idp):
    def start(**sections):
        gate = Gated(key_proxy, tmp_path / "trust.json", idp, **sections)
        gate.proxy.ready()
        return gate
    return start


@pytest.fixture
def run_test(launch, tmp_path):
    def run(code=0, **sections):
        document = {"issuers": [issuer()], "rules": [rule()], **sections}
        return launch("test", replace_file(tmp_path / "t.json", json.dumps(document))).exits(code).stdout
    return run


@pytest.fixture
def decides(run_test):
    """Checks who gets a token, and returns what `test` says when the refused callers expect one."""
    def check(granted, refused, **sections):
        tests = [{"claims": {"iss": A, "sub": "alice", **claims}, "expect": {}}
                 for claims in refused + granted]
        said = run_test(1, tests=tests, **sections)
        failed = [number for number in range(len(tests)) if f"tests[{number}] failed" in said]
        assert failed == list(range(len(refused))), said
        return said
    return check


@pytest.mark.parametrize("claims, refused", [
    (STAFF, [{**UNVERIFIED, "email_verified": no} for no in (False, "false", "False", 0, None, [False])]),
    ({"/email": "*"}, [UNVERIFIED]),
    (STAFF, [{"email": "eve@corp.test", "xms_edov": False}]),
    ({"phone_number": "+1*"}, [{"phone_number": "+15", "phone_number_verified": False}]),
    ({"/user/email": "*"}, [{"user": UNVERIFIED}]),
    ({"preferred_username": "*@corp.test"}, [{**UNVERIFIED, "preferred_username": "Eve@corp.test"}]),
    ({"emails": "*@corp.test"}, [{**UNVERIFIED, "emails": [7, "eve@corp.test"]}]),
])
def test_an_unverified_address_satisfies_no_condition(decides, claims, refused):
    known = {"email": "a@corp.test", "phone_number": "+1", "user": {"email": "a"},
             "preferred_username": "a@corp.test", "emails": ["a@corp.test"]}
    granted = [known, {**known, "email_verified": True}, {**known, "email_verified": "true"}]
    assert "calls unverified" in decides(granted, refused, rules=[rule(claims)])


@pytest.mark.parametrize("entry, grant", [
    ({"subject_claim": "email"}, {}), ({}, {"subject": template("${email}")}),
    ({}, {"scopes": [template("inbox:${/email}")]}), ({}, {"audiences": [template("${email}")]}),
    ({}, {"add_claims": {"mail": template("${email}")}}),
])
def test_an_unverified_address_gives_no_name_unless_the_rule_says_so(decides, entry, grant):
    rules = [rule({"sub": "guest", "/email_verified": False}, **grant), rule(**grant)]
    granted = [{**UNVERIFIED, "email_verified": True}, {**UNVERIFIED, "sub": "guest"}]
    assert "calls unverified" in decides(granted, [UNVERIFIED], issuers=[issuer(**entry)], rules=rules)


@pytest.mark.parametrize("section", ["deny", "revoked"])
def test_an_unverified_address_is_still_shut_out_by_name(decides, section):
    passed_on = {name: template(f"${{{name}}}") for name in UNVERIFIED}
    decides([{**UNVERIFIED, "email": "a@other.test"}], [UNVERIFIED], rules=[rule(add_claims=passed_on)],
            **{section: [{"claims": STAFF}]})


@pytest.mark.parametrize("section", ["deny", "revoked"])
@pytest.mark.parametrize("name, hiding, absent", [
    ("/access/roles", [{"access": each} for each in ([{"roles": ["banned"]}], '{"roles": 1}', None, 7)],
     [{"access": each} for each in ({}, [], {"roles": []}, {"roles": ["fine"]})]),
    ("/a~1b/0/role", [{"a/b": [["banned"]]}, {"a/b": "x"}, {"_claim_names": {"a/b": "s"}}],
     [{"a/b": []}, {"a/b": [{}]}]),
    ("/access/0/role", [{"access": {"role": "banned"}}], [{"access": {}}, {"access": {"0": {}}}]),
    ("/projects/42", [{"projects": "42"}], [{"projects": {"17": "banned"}}]),
    ("groups", [{"_claim_names": {"groups": "s"}}, {"_claim_names": {"groups": "s"}, "groups": ["fine"]},
                {"_claim_names": ["groups"]}, {"hasgroups": True}, {"hasgroups": "true"}],
     [{"_claim_names": {"roles": "s"}}, {"hasgroups": False}]),
])
def test_a_hidden_claim_matches_and_an_absent_one_does_not(decides, section, name, hiding, absent):
    said = decides([{}, *absent], hiding, **{section: [{"claims": {name: "banned"}}]})
    assert f"hides the claim {name}" in said


def test_a_revocation_on_a_callers_claim_stops_new_tokens(gated, idp):
    gate = gated()
    shop, other = (idp.token(**{"kubernetes.io": {"namespace": name}}) for name in ("shop", "other"))
    gate.change(revoked=[{"name": "shop", "claims": {"/kubernetes.io/namespace": "shop"}}])
    assert [bearer(gate.proxy, token).status for token in (shop, other)] == [403, 200]
    assert [ask(gate.proxy, token).status for token in (shop, other)] == [401, 200]
    gate.proxy.wait_log("cannot reach existing ones", level="WARN")
    assert "revocation shop" in explain(shop, **gate.proxy.settings)[1]


@pytest.mark.parametrize("entry, granted, refused", [
    ({"claims": {"team": "a", "scopes": "read", "sub": "alice"}}, [{"team": "a", "sub": "bob"}, {}],
     [{"team": "a"}]),
    ({"claims": {"team": "a"}, "issued_before": "2001-09-09T01:46:40Z"}, [{"team": "a", "iat": 10**9}, {}],
     [{"team": "a", "iat": 10**9 - 1}, {"team": "a"}]),
    ({"claims": {"jti": "leaked"}}, [{"jti": "other"}, {"jti": 7}], [{"jti": "leaked"}]),
    ({"claims": {"jti": "leaked"}, "issued_before": "2001-09-09T01:46:40Z"},
     [{"jti": "leaked", "iat": 10**9}, {"jti": "other", "iat": 1}], [{"jti": "leaked", "iat": 1}]),
    ({"claims": {"client_id": "app"}}, [{"client_id": "other"}], [{"client_id": "app"}]),
    ({"claims": {"scp": "write"}}, [{"scp": "rewrite"}], [{"scp": "read write"}]),
    ({"claims": {"iss": [A], "sub": "eve"}}, [{}], [{"sub": "eve"}]),
])
def test_no_revocation_is_useless(decides, entry, granted, refused):
    decides(granted, refused, revoked=[entry])


def test_a_revocation_may_name_the_sub_that_a_subject_claim_stands_in_for(decides):
    decides([{"sub": "u2", "login": "bob"}], [{"sub": "u1", "login": "eve"}],
            issuers=[issuer(subject_claim="login")], revoked=[{"claims": {"sub": "u1"}}])


def test_a_revocation_on_scope_matches_each_word(gated, idp):
    gate = gated()
    both, one = (bearer(gate.proxy, idp.token(), body).token for body in (None, {"scopes": ["read"]}))
    gate.change(revoked=[{"claims": {"scope": "write"}}])
    assert [ask(gate.proxy, token).status for token in (both, one)] == [401, 200]


@pytest.mark.parametrize("section, claims, words", [
    ("revoked", {"Sub": "a:eve"}, "cannot reach existing"), ("revoked", {"idp": A + "/"}, "not the url"),
    ("revoked", {"iss": B}, "not the url"), ("revoked", {"sub": "eve"}, "no issuer's subject_prefix"),
    ("revoked", {"scopes": "read write"}, "not one scope"), ("deny", {"iss": B}, "not the url"),
    ("deny", {"sub": "a:eve"}, "leave the prefix out"),
])
def test_a_doubtful_entry_is_never_silent(run_test, section, claims, words):
    sound = {"revoked": {"sub": "a:eve", "idp": A, "/tier/name": "x"}, "deny": {"iss": A, "sub": "eve"}}
    said = run_test(issuers=[issuer(subject_prefix="a:")], rules=[rule(add_claims={"tier": 1})],
                    **{section: [{"claims": sound[section]}] + [{"claims": claims}] * 25})
    assert f"{section}[0]" not in said and f"warning: {section}[1].claims" in said and words in said
    assert said.count("warning") == 11 and "15 more" in said


@pytest.mark.parametrize("before, after, named, grant", [
    (None, "ci:", "job:one", {}), ("ci:", "build/", "ci:job:one", {}), ("ci:", None, "ci:job:one", {}),
    ("ci-", "b-", "ci-job:o*", {}), ("old:", "ci:", "ci:job:one", {}), (None, "ci:", "ci:job:one", {}),
    ("https://ci.test#", None, "job:one", {}), ("ci:", "build:", "ci:job:one", {"subject": "robot"}),
])
def test_a_revocation_survives_a_change_of_prefix(gated, idp, before, after, named, grant):
    gate = gated(issuers=[idp.entry(subject_prefix=before)], rules=[idp.rule(claims=ANYONE, **grant)])
    callers = [idp.token(sub=sub) for sub in ("job:one", "job:two", "xjob:one")]
    ours = [bearer(gate.proxy, token).token for token in callers]
    gate.change(issuers=[idp.entry(subject_prefix=after)], revoked=[{"claims": {"sub": named}}])
    assert [ask(gate.proxy, token).status for token in ours] == [401, 200, 200]
    assert [bearer(gate.proxy, token).status for token in callers] == [403, 200, 200]


def test_a_revocation_survives_a_second_issuer(gated, idp, own):
    other = own(Provider()).up()
    gate = gated(rules=[idp.rule(claims=ANYONE)], revoked=[{"claims": {"sub": "job:one"}}])
    gate.change(issuers=[idp.entry(), other.entry(subject_prefix="b:")],
                rules=[each.rule(claims=ANYONE) for each in (idp, other)])
    assert [bearer(gate.proxy, idp.token(sub=sub)).status for sub in ("job:one", "job:two")] == [403, 200]


@pytest.mark.parametrize("prefix", [None, "a:"])
def test_a_revocation_with_a_prefix_in_force_spares_namesakes(decides, prefix):
    first = issuer(subject_prefix=prefix) if prefix else issuer()
    granted = [{"sub": "job:one"}, {"sub": "one", "iss": B}, {"sub": "mary"}, {"sub": "tom"}]
    decides(granted, [{"sub": "job:one", "iss": B}],
            issuers=[first, issuer(B, subject_prefix="b:")], rules=[rule(), rule(issuer=B)],
            revoked=[{"claims": {"sub": ["b:job:one", "rosemary", "pod:*"]}}])


def test_a_revocation_of_a_rules_subject_spares_names_that_end_so(decides):
    decides([{"sub": "system:serviceaccount:shop:deployer"}], [{"sub": "ci"}],
            rules=[rule({"sub": "ci"}, subject="deployer"), rule()],
            revoked=[{"claims": {"sub": "deployer"}}])


def test_each_time_before_any_token_is_named(run_test):
    said = run_test(revoked=[{"issued_before": "1926-01-01T00:00:00Z"}] * 2)
    assert "revoked[0].issued_before" in said and "revoked[1].issued_before" in said


@pytest.mark.parametrize("grant", [{}, {"subject": template("${sub}")}])
def test_the_issuer_without_a_prefix_cannot_spell_anothers(decides, grant):
    said = decides([{"sub": "bob"}, {"sub": "b:bob", "iss": B}], [{"sub": "b:bob"}],
                   issuers=[issuer(), issuer(B, subject_prefix="b:")], rules=[rule(**grant), rule(issuer=B)])
    assert "another issuer's" in said


@pytest.mark.parametrize("key, wide, narrow, fine, borrowing", [
    ("scopes", "ns:${ns}", "ns:${ns}-admin", ["a", "a-admins", "-admin"], "a-admin"),
    ("scopes", "ns:${ns}", "ns:admin-${ns}", ["a", "admin"], "admin-a"),
    ("scopes", "ns:${ns}", "ns:${sub}:${ns}", ["a"], "bob:a"),
    ("audiences", "https://${ns}.test", "https://${ns}.admin.test", ["a", "admin"], "a.admin"),
    ("subject", "team:${ns}", "team:${ns}/bot", ["a"], "a/bot"),
])
def test_a_value_cannot_borrow_what_another_template_gives(decides, key, wide, narrow, fine, borrowing):
    def granting(claims, *texts):
        return rule(claims, **{key: template(*texts) if key == "subject" else list(map(template, texts))})
    layouts = [[granting({"sub": "boss"}, narrow), granting(ANYONE, wide)]]
    for rules in layouts + ([] if key == "subject" else [[granting(ANYONE, wide, narrow)]]):
        said = decides([{"ns": "a", "sub": "boss"}] + [{"ns": each} for each in fine], [{"ns": borrowing}],
                       rules=rules)
        assert "gives another caller" in said and "warning: the templates" in said


def test_a_plain_sub_cannot_borrow_a_templated_subject(decides):
    said = decides([{"team": "a"}, {"sub": "team:"}, {"sub": "team:a", "iss": B}], [{"sub": "team:a"}],
                   issuers=[issuer(subject_prefix="a:"), issuer(B, subject_prefix="b:")],
                   rules=[rule({"team": "*"}, subject=template("team:${team}")), rule(), rule(issuer=B)])
    assert "gives another caller" in said and "warning: the subject template" in said


def test_templates_that_share_on_purpose_refuse_nobody(run_test):
    rules = [rule({"repo": "*"}, scopes=[template("deploy:${repo}")]),
             rule({"sub": "ops"}, scopes=["deploy:shop"]),
             rule(scopes=[template("deploy:${ns}"), template("read:${ns}"), "read:all"])]
    tests = [{"claims": {"iss": A, "sub": "a", **claims}, "expect": {}}
             for claims in ({"repo": "shop"}, {"ns": "shop"}, {"ns": "all"}, {"sub": "ops"})]
    said = run_test(rules=rules, tests=tests)
    assert said.count("warning") == 1 and 'can yield "deploy:shop"' in said


@pytest.mark.parametrize("text", ["svc%d:${ns}", "ns:${ns}:svc%d."])
def test_thousands_of_templates_stay_within_the_work_of_a_load(run_test, text):
    rules = [rule({"sub": f"s{n}."}, scopes=[template(text % n)]) for n in range(6000)]
    tests = [{"claims": {"iss": A, "sub": f"s{n}.", "ns": "a"}, "expect": {}} for n in range(1000)]
    said = run_test(rules=rules, tests=tests)
    assert "1000 passed" in said and "warning" not in said
