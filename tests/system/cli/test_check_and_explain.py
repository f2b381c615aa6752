"""The two commands with which an operator finds out what is wrong."""

import pytest

from harness.nvcf import NVCF_ID, ROLE, SIGN_PATH
from harness.standin import answer
from harness.trust import AUDIENCE, Provider, explain


class TestCheck:
    def test_sound_setup_gets_a_line_for_each_dependency(self, trusting, idp, metadata):
        lines = trusting(idp, "check", LISTEN_ADDR=metadata.port.address).exits(0).stdout.splitlines()
        assert lines == [
            "[+]settings ok", f"[+]metadata ok: service {NVCF_ID}",
            f"[+]issuer {idp.issuer} ok: usable keys: 1", "[+]signer ok: key",
        ]

    @pytest.mark.parametrize("resolve", ["required", "background", "on-demand"])
    def test_each_dependency_is_tried_once(self, key_proxy, trust_file, metadata, idp, own, resolve):
        down, mistyped = own(Provider()).up(), own(Provider()).up()
        metadata.behaviour = down.behaviour = answer(503)
        mistyped.behaviour = answer(404)
        entries = [provider.entry(subject_prefix=f"{number}:", resolve=resolve)
                   for number, provider in enumerate([mistyped, down, idp])]
        lines = key_proxy("check", TRUST_FILE=trust_file.write(entries, [])).exits(1).stdout.splitlines()
        assert [line[:3] for line in lines] == ["[+]", "[-]", "[-]", "[-]", "[+]", "[+]"]
        assert mistyped.issuer in lines[2] and "404; check the URL" in lines[2]
        assert down.issuer in lines[3] and "503; check that it is up" in lines[3]
        assert [len(server.calls) for server in (metadata, down, mistyped)] == [1, 1, 1]

    def test_a_cause_with_a_fix_of_its_own_gets_no_second(self, plugin_proxy, plugin):
        plugin.on_check = answer(503, {"errors": ["Vault is sealed"]})
        assert plugin_proxy("check").exits(1).stdout.endswith("; unseal it\n")

    def test_every_error_is_listed_and_nothing_is_fetched(self, trusting, idp, metadata):
        proxy = trusting(idp, "check", entry={"audience": "x"}, rule={"ttl": 5}, TOKEN_TTL="soon").exits(2)
        for place in "TOKEN_TTL", "issuers[0].audience: unknown key", "rules[0].ttl":
            assert place in proxy.stderr
        assert idp.connections == metadata.connections == 0

    @pytest.mark.parametrize("role, code", [(ROLE, 0), ("mistyped", 1)])
    def test_roles_are_checked_and_nothing_minted(self, plugin_proxy, plugin, trust_file, idp, role, code):
        rules = [idp.rule(scopes=None, role=name) for name in (ROLE, role)]
        output = plugin_proxy("check", TRUST_FILE=trust_file.write([idp.entry()], rules)).exits(code).stdout
        assert (f"{SIGN_PATH}/mistyped" in output) == bool(code)
        assert (len(plugin.checks), plugin.sign_calls) == (1, [])


class TestExplain:
    @pytest.fixture
    def path(self, trust_file, idp, own):
        self.other = own(Provider()).up()
        entries = [idp.entry(subject_prefix="staff:"), self.other.entry(subject_prefix="ci:")]
        return trust_file.write(entries, [
            self.other.rule(name="foreign"),
            idp.rule(name="admins", claims={"groups": ["admins", "ops-*"], "verified": True}),
            idp.rule(name="readers", scopes=["read"], audiences=["api"], ttl="15m"),
            idp.rule(name="shadowed"),
        ])

    @pytest.mark.parametrize("pasted", ["{}", "{}\r\n", "\ufeff  {}\n", "Bearer {}", "bearer  {}\n"])
    def test_grant_is_shown_after_the_rules_that_were_passed_over(self, path, idp, pasted):
        code, output = explain(pasted.format(idp.token(groups=["dev"])), TRUST_FILE=path)
        assert (code, output.splitlines()) == (0, [
            'rule admins does not match: the claim groups is ["dev"], and must be "admins" or "ops-*"',
            "rule admins does not match: the claim verified is absent, and must be true",
            "granted by rule readers", "subject: staff:alice", "scopes: read", "audiences: api", "ttl: 900s",
        ])
        assert self.other.connections == 0

    @pytest.mark.parametrize("changes, causes", [
        ({"sub": "bob"}, ['rule readers does not match: the claim sub is "bob"', "no rule matches"]),
        ({"aud": "other"}, ['aud "other"', f"accepted audiences: {AUDIENCE}"]),
        ({"exp": 1000}, ["has expired", "exp 1000"]),
        ({"lifetime": -1}, ["has expired"]),
        ({"iss": "stranger"}, ['"stranger" is not configured', "configured issuer: http"]),
        ({"header": {"kid": "gone"}}, ['kid "gone"', "published kids: "]),
    ])
    def test_refusal_names_the_check_or_the_claim(self, path, idp, changes, causes):
        token = idp.token(**changes)
        code, output = explain(token, TRUST_FILE=path)
        assert code == 1
        assert [cause for cause in causes if cause not in output] == [], output
        assert token.rpartition(".")[2] not in output

    @pytest.mark.parametrize("text, cause", [
        ("", "standard input"), ("junk", "three parts"), ("a" * 60000, "larger"),
    ], ids=["empty", "junk", "huge"])
    def test_what_is_no_token_is_refused(self, path, text, cause):
        code, output = explain(text, TRUST_FILE=path)
        assert code == 1 and cause in output

    def test_unresolved_issuer_comes_with_its_cause(self, path, idp):
        idp.behaviour = answer(503)
        code, output = explain(idp.token(), TRUST_FILE=path)
        assert code == 1 and "HTTP 503" in output
        assert len(idp.calls) == 1

    def test_token_cannot_steer_the_terminal(self, path, idp):
        token = idp.token(sub="\x1b[2J\ngranted", groups=["admins"], verified=True)
        _, output = explain(token, TRUST_FILE=path)
        assert "subject: staff: [2J granted\n" in output

    def test_plugin_rule_shows_its_role(self, trust_file, idp):
        path = trust_file.write([idp.entry()], [idp.rule(scopes=None, role="reader")])
        result = explain(idp.token(), TRUST_FILE=path, SIGN_PATH=SIGN_PATH)
        assert result == (0, "granted by rule rules[0]\nrole: reader\n")

    def test_trust_file_is_needed(self, idp):
        code, output = explain(idp.token())
        assert code == 2 and "TRUST_FILE" in output
