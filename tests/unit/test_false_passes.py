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
    '[ -z "$(no-such-tool)" ]',
    '[ -z "$( (no-such-tool) )" ]',
    '[[ -z "$(cat /no/such/file)" ]]',
    'test -z "$(exit 5)"',
    '[ -z "$(false)" ]',
    '[[ -z "$(false)" ]] || fail no',
    'test "$(echo 1.0; exit 1)" = 1.0',
    '[ -z "$(grep x /dev/null; echo found)" ]',
    '[ -n "$(echo "a$(no-such-tool)")" ]',
    '[ -z "$(/no/such/tool 2>&1 | grep ERROR)" ]',
    '[ -z "$(/no/such/tool 2>&1 | grep ERROR)" ] || fail no',
    '[[ $(sh -c "echo no module torch >&2; exit 1" 2>&1) == *torch* ]] || fail no',
    'f() { local v; v=$(no-such-tool); [ -z "$v" ]; }; f || fail no',
    'f() {\n  v=$(cat /no/such/file)\n  [ -z "$v" ]\n}\nf || fail no',
    "v=$(no-such-tool; echo a) || fail no",
    'shopt -s inherit_errexit; [ -z "$(no-such-tool)" ] || fail no',
    'shopt -s inherit_errexit; echo "$(false)"',
    "X=$(no-such-tool) env || fail no",
    'X="$(no-such-tool)" printenv "X" || fail no',
    'echo "$(exec false)"',
    'echo "$(no-such-tool)"; false || true',
    'while [ -n "$(no-such-tool)" ]; do sleep 1; done',
    'for f in /no/such/file /dev/null; do [ -z "$(cat $f)" ] || fail no; done',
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
SERVER = "ask() { [ -e up ] || { touch up; return 7; }; echo 200; }\n"
ORDINARY_SHELL = [
    ('[ -z "$(grep x /dev/null)" ]; echo none', "none"),
    ("(($(grep -c x /dev/null) == 0)); echo none", "none"),
    ('test -z "$(grep x /dev/null 2>&1)"; echo none', "none"),
    ('[ "$(grep -c x /dev/null)" = 0 ]; echo none', "none"),
    ("systemctl() { echo inactive; return 3; }; [[ $(systemctl is-active a) = inactive ]]; echo off", "off"),
    ('[ -z "$(ls /no/such/* 2>/dev/null)" ]; echo none', "none"),
    ('[ "$(grep x /dev/null; echo b)" = b ]; echo whole', "whole"),
    ('[ -z "$({ grep x /dev/null; grep y /dev/null; } | sort)" ]; echo none', "none"),
    ('[ -z "$(echo a 2>&1 | grep ERROR)" ] || fail no; echo none', "none"),
    ('[ "$(no-such-tool 2>/dev/null || echo a | cat)" = a ] || fail no; echo a', "a"),
    ('[ "$(no-such-tool 2>/dev/null | cat || echo a)" = a ]; echo a', "a"),
    ("v=$(if no-such-tool &>/dev/null; then echo a; else echo b; fi) || fail no; echo $v", "b"),
    ("v=$(no-such-tool 2>&1 | grep x) || v=none; echo $v", "none"),
    ('v="$(exit 9) b" || echo none', "none"),
    ("f() { v=$(no-such-tool 2>&1) || v=none; echo $v; }; f || fail no", "none"),
    ("f() { v=$(no-such-tool 2>&1); }; f || echo none", "none"),
    (SERVER + 'until [ "$(ask)" = 200 ]; do true; done; echo up', "up"),
    (SERVER + "while [[ $(ask 2>/dev/null) != 200 ]]\ndo true; done; echo up", "up"),
    (SERVER + 'for i in 1 2; do [ "$(ask)" = 200 ] && break; sleep 0; done; echo $i', "2"),
    (SERVER + 'ready() { v=$(ask); [ "$v" = 200 ]; }; until ready; do true; done; echo up', "up"),
    ('echo "a$(no-such-tool 2>/dev/null)" || true', "a"),
    ('echo "a$(true; no-such-tool 2>/dev/null)" | cat ||\n  :', "a"),
    ('f() { echo "a$(no-such-tool 2>/dev/null)"; }\nf || true', "a"),
    ("f() { false; }; f & rc=0; wait $! || rc=$?; echo $rc", "1"),
    ("f() { false; }; f | cat & wait $! || true; echo after", "after"),
    ('echo "$(exec echo a; echo b)"', "a"),
    ('shopt -s inherit_errexit; [ -z "$(grep x /dev/null)" ]; echo "$(echo a)"', "a"),
    ("! { true; false; }; echo after", "after"),
    ("! [[ -e /dev/null && -s /dev/null ]]; echo after", "after"),
    ("! echo a \\\n  | grep b; echo after", "after"),
    ("! grep b <<END\na\nEND\necho after", "after"),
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
    ('[[ a1 =~ a([0-9]) ]]; echo "$(echo ${BASH_REMATCH[1]})"', "1"),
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


@pytest.mark.parametrize(
    "script",
    ['echo "$(no-such-tool)"', 'f() { echo "$(no-such-tool)"; }; f', "cat <(no-such-tool) <(sleep 0.2; false)"],
)
def test_the_failure_has_the_scripts_own_line_and_nothing_of_the_watch(loaded, script):
    [result] = results_of(loaded({"run": script}))
    assert "line 1: no-such-tool: command not found" in result.detail
    assert not re.search("kill|pop_var_context|_bakery", result.detail)


def test_a_mistake_in_double_brackets_is_refused(loaded):
    with pytest.raises(BadInput, match="bash cannot parse `run`, at its line 1"):
        loaded({"run": "if [[ -e /etc ; then true; fi"})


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
        "! { echo root; echo other; } | grep root",
        "! { false; true; }\ntrue",
        "! [[ -e /dev/null && -c /dev/null ]]\ntrue",
        "! find /dev/null -exec echo {} \\; | grep null\ntrue",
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
