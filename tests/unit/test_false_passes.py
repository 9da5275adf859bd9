"""A check fails where plain `set -e` would let it pass, and ordinary shell still works in one."""

import re

import pytest

from bakery.checks import load as load_checks
from bakery.core import assets
from bakery.core.errors import BadInput
from bakery.recipe.load import load
from tests.unit import local_checks
from tests.unit.local_checks import ROLE, output_of, results_of

loaded = local_checks.loaded

FAILED_SUBSTITUTIONS = [
    'echo "$(no-such-tool --devices)"',
    'echo "$(false)"; true',
    'echo "$(echo some; exit 3)"',
    'echo "$(false; echo later)"',
    'echo "$(false | cat)"',
    'echo "$(true && false)"',
    'echo "$(false && true)"',
    'echo "$(echo "$(false)")"',
    'echo "$( (false) )"',
    "echo `false`",
    'record version "v$(no-such-tool)"',
    'record version "$(echo 1.0; false)"',
    "x=$(false; echo later)",
    'x="$(false) $(true)"',
    "x=$(false) true",
    "x=(a $(false))",
    "export x=$(false)",
    "readonly x=$(false)",
    "f() { local x=$(false); }; f",
    'f() { echo "$(false)"; }; f | cat',
    'f() { fail no; }; echo "$(f)"',
    'echo "${unset_name:-$(false)}"',
    "echo $(($(false) + 1))",
    'cat <<<"$(false)"',
    "cat <<END\n$(false)\nEND",
    "for x in $(false); do fail never; done",
    "case $(false) in *) true ;; esac",
    '(echo "$(false)")',
    'echo "$(false)" | cat',
    'true && echo "$(false)"',
    '[ -z "$(false)" ]',
    '[[ -z "$(false)" ]]',
    '[ -z "$(no-such-tool --errors)" ] || fail errors',
    "[[ $(no-such-tool) != *error* ]] || fail errors",
    '[ "$(cat /no/such/file)" != 1 ] || fail errors',
    'if [ -n "$(no-such-tool --errors)" ]; then fail errors; fi',
    'if [ -n "$(no-such-tool 2>/dev/null)" ]; then fail errors; fi',
    'echo "$(no-such-tool)" && echo fine',
    "while read -r line; do fail never; done < <(no-such-tool)",
    "diff <(no-such-tool) <(no-such-tool)",
    'set -x; echo "$(false)"',
    "trap 'true' EXIT; echo \"$(false)\"",
    'echo "$(false)"; exit 0',
]
ORDINARY_SHELL = [
    ('echo "$(echo a)" "$(echo "$(echo b)")"', "a b"),
    ('echo "$(false || echo fallback)"', "fallback"),
    ('echo "a$(grep -s x /no/such/file || true)"', "a"),
    ("x=$(no-such-tool 2>/dev/null) || x=fallback; echo $x", "fallback"),
    ("x=$(cat /no/such/file 2>&1) || true; echo done", "done"),
    ("if x=$(false); then echo yes; else echo no; fi", "no"),
    ("if ! x=$(exit 9); then echo no; fi", "no"),
    ('[ -z "$(grep x /dev/null)" ] || fail found; echo none', "none"),
    ('if [ -z "$(command -v no-such-tool)" ]; then echo none; fi', "none"),
    ('echo "$(if false; then echo a; else echo b; fi)"', "b"),
    ('echo "$(yes | head -n 1)"', "y"),
    ('set +e; echo "a$(false)"', "a"),
    ("(false) || echo fallback", "fallback"),
    ("(exit 3) & wait $! || echo $?", "3"),
    ("echo a | while read -r x; do echo $x; done", "a"),
    ("while read -r x; do echo $x; done < <(echo a)", "a"),
    ("false || echo $?", "1"),
    ("true a; echo $_", "a"),
    ("true | false || echo ${PIPESTATUS[*]}", "0 1"),
    ("[[ a1 =~ a([0-9]) ]]; echo ${BASH_REMATCH[1]}", "1"),
    ('f() { echo "$1"; }; echo "$(f a)"', "a"),
    ('echo "$(<"/dev/null")a"', "a"),
    ("trap 'echo last' EXIT; x=$(true)", "last"),
    ("! false; echo after", "after"),
    ("if ! true; then echo a; else echo b; fi", "b"),
    ("! true || echo tested", "tested"),
    ("[ ! -e /no/such/file ]; [[ a && ! -e /no/such/file ]]; echo '; ! true'", "; ! true"),
    ("cat <<END\n! true\nEND", "! true"),
    ("find /dev/null \\( ! -name x \\)", "/dev/null"),
]


@pytest.mark.parametrize("script", FAILED_SUBSTITUTIONS)
def test_a_failed_substitution_fails_its_check(loaded, script):
    [result] = results_of(loaded({"run": script}))
    assert result.status == "failed"


@pytest.mark.parametrize(("script", "printed"), ORDINARY_SHELL)
def test_a_failure_that_the_script_handles_does_not(loaded, script, printed):
    assert output_of(loaded({"run": script})) == printed


def test_the_failure_names_the_command_and_its_status(loaded):
    [result] = results_of(loaded({"run": 'echo "$(sh -c "exit 7")"'}))
    assert 'exit status 7 within: sh -c "exit 7"' in result.detail


def test_a_script_of_the_image_that_a_check_sources_keeps_its_own_rules(project, loaded):
    activate = project.write("activate", 'export FOUND="a$(false)"')
    assert output_of(loaded({"run": f". {activate}; echo $FOUND"})) == "a"


def test_the_manuals_example_fails_without_its_tool(loaded):
    manual = (assets.ANSIBLE.parent / "docs/boot-test.md").read_text()
    [example] = re.findall(r"run: (record .*)", manual)
    [result] = results_of(loaded({"run": example, "each": "['env']"}))
    assert result.status == "failed"
    assert result.recorded == {}


@pytest.mark.parametrize("value", ['""', '" "', "", '"$(true)"'])
def test_record_refuses_an_empty_value(loaded, value):
    [result] = results_of(loaded({"run": f"record version {value}"}))
    assert result.status == "failed"
    assert result.detail == "there is no value to record for version"


@pytest.mark.parametrize(
    "script",
    [
        "! true\necho after",
        "true; ! true; true",
        "! echo a | grep a # not last\ntrue",
        "for x in a; do ! true; done; true",
        "f() {\n  ! true\n  true\n}\nf",
        "true && ! true\ntrue",
    ],
)
def test_a_negation_counts_wherever_it_stands(loaded, script):
    [result] = results_of(loaded({"run": script}))
    assert result.status == "failed"
    assert "this does not hold: ! " in result.detail


@pytest.mark.parametrize("script", ["", "  \n", "# later\n"])
def test_a_check_without_a_command_is_refused(loaded, script):
    with pytest.raises(BadInput, match=r"main.yml:1: `run` has no command"):
        loaded({"run": script})


def test_a_check_over_an_empty_list_does_not_vanish_silently(loaded, caplog):
    assert loaded({"run": "false", "each": "names"}, names=[]) == []
    assert "the check 'c' does not run, since `each` gives an empty list" in caplog.text


def test_main_yaml_beside_main_yml_is_refused(project, loaded):
    loaded({"run": "true"})
    project.write(f"{ROLE}/checks/main.yaml", "checks: [{name: d, run: 'false'}]")
    with pytest.raises(BadInput, match=r"has both main\.yml and main\.yaml"):
        load_checks.of(load("r"))
