"""The key `env`: its values, its rules, the file that shells read, its boot check, and the jobs that get it."""

import json
import os
import shlex
import subprocess
import sys

import jinja2
import pytest
import yaml

from bakery.bench.suites import nccl
from bakery.checks import watch
from bakery.core import assets, shell
from bakery.core.errors import BadInput
from bakery.recipe import rule_check
from bakery.recipe.load import load
from tests.unit.own_roles import changed_by
from tests.unit.test_suites import trial

ROLE = assets.ROLES / "recipe_env"
ODD = "a  b 'c' \"d\" $HOME #e `id` {{ x }} \\n é\nnext"


def env_of(project, text, sets=()):
    project.recipe("r", f"os: debian13\nenv: {text}")
    return load("r", sets).env


@pytest.fixture
def in_shell(tmp_path):
    """Gives what a command prints in a shell that has read the file for these variables."""

    def run(variables, command, program="bash", **before):
        templates = jinja2.Environment(trim_blocks=True)
        templates.filters["quote"] = shlex.quote
        given = yaml.safe_load((ROLE / "vars/main.yml").read_text()) | {"bakery_env": variables}
        text = templates.from_string((ROLE / "templates/env.sh.j2").read_text()).render(given)
        (tmp_path / "env.sh").write_text(text, "utf-8")
        argv = [program, "-c", f"set -eu; . ./env.sh; {command}"]
        env = {"PATH": "/usr/bin:/bin"} | before
        return subprocess.run(argv, cwd=tmp_path, env=env, input="", capture_output=True, encoding="utf-8").stdout

    return run


def test_numbers_and_booleans_keep_their_spelling(project):
    found = env_of(project, "{A: 1, B: 1.10, C: 007, D: True, E: false, F: no, G: '', H: 9.0}", ["env.I=FALSE"])
    assert list(found.values()) == ["1", "1.10", "007", "True", "false", "no", "", "9.0", "FALSE"]
    assert env_of(project, "{}", ["env={A: TRUE}"]) == {"A": "TRUE"}


def test_a_child_inherits_overrides_and_extends(project):
    env_of(project, "{KEPT: a, OWN: a, PATH: '/a:$PATH:/z', LIST: /a}")
    project.recipe("child", "base: {recipe: r}\nenv: {OWN: b, PATH: '/b:${PATH}', LIST: '$LIST:/b'}")
    assert load("child").env == {"KEPT": "a", "OWN": "b", "PATH": "/b:/a:$PATH:/z", "LIST": "/a:/b"}


@pytest.mark.parametrize(
    ("written", "meant"),
    [("/a${L:+:${L}}", "/a:$L"), ("/a${L:+:$L}", "/a:$L"), ("${L:+$L:}/a", "$L:/a"), ("/a:${L:-}", "/a:$L")],
)
def test_a_list_may_be_extended_as_profiles_do_it(project, written, meant):
    assert env_of(project, f"{{L: '{written}'}}") == {"L": meant}


def test_a_plan_names_env_and_minds_no_order(project):
    env_of(project, "{A: 1, B: 2}")
    assert changed_by(lambda: env_of(project, "{B: '2', A: 1}")) == []
    assert changed_by(lambda: env_of(project, "{A: 1, B: 3}")) == ["env"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{A-B: 1}", "letters, digits"),
        ("{HOME: /x}", "an image cannot"),
        ("{A: [1]}", "expected text"),
        ("[A=1]", "a map"),
    ],
)
def test_what_cannot_be_a_variable_is_refused(project, text, words):
    with pytest.raises(BadInput, match=words):
        env_of(project, text)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("{HF_TOKEN: abc123def456ghi}", ["error secret-env"]),
        ("{INDEX: 'https://me:abc123def456@example.com/'}", ["error secret-env"]),
        ("{DB_PASSWORD: x$abc123def456}", ["error secret-env"]),
        ("{DEPLOY: x}\nsecrets: [DEPLOY]", ["error secret-env"]),
        ("{HEADER: 'x ${DEPLOY}'}\nsecrets: [DEPLOY]", ["error secret-env", "warning env-text"]),
        ("{PATH: /opt/bin}", ["error env-path"]),
        ("{HF_HOME: ~/cache, PATH: '$CUDA_HOME/bin:$PATH'}", ["warning env-text"] * 2),
        ("{A: /scratch/$USER, B: $(nproc), C: $C -O2, D: '${E:-1}'}", ["warning env-text"] * 4),
        ("{PATH: '/a${PATH:+:${PATH}}', PRICE: $5, ENDS: a$, BACKUP: a~/b}", []),
        ("{FI_PROVIDER: tcp, NCCL_NET: Socket}", ["warning env-efa"] * 2),
        ("{FI_PROVIDER: efa, TOKENIZERS_PARALLELISM: false, HF_HUB_DISABLE_IMPLICIT_TOKEN: 1, PATH: '/a:$PATH'}", []),
    ],
)
def test_check_finds_a_value_that_would_leak_or_break_something(project, text, found):
    env_of(project, f"{text}\ncomponents: {{efa: {{source: distro}}}}")
    findings = [each for each in rule_check.findings(load("r")) if "env" in each.rule]
    assert [f"{each.severity} {each.rule}" for each in findings] == found
    assert "abc123" not in f"{findings} {load('r').without_secrets()}"


@pytest.mark.parametrize("program", ["bash", "sh"])
def test_a_value_stays_text_and_a_list_is_extended_once(in_shell, program):
    variables = {"ODD": ODD, "PATH": "/a b:/bin:$PATH:/z", "LIBS": "/lib*:$LIBS"}
    twice = "unset _BAKERY_ENV; . ./env.sh; printenv ODD PATH LIBS"
    assert in_shell(variables, twice, program) == f"{ODD}\n/a b:/bin:/usr/bin:/z\n/lib*\n"


def test_a_shell_inside_a_job_keeps_the_jobs_own_value(in_shell):
    assert in_shell({"A": "image"}, "A=job bash -c '. ./env.sh; printenv A'", A="other") == "job\n"


def test_checks_work_where_the_images_tmpdir_is_missing(in_shell):
    functions = shlex.quote(str(assets.ANSIBLE / "checks/functions.sh"))
    check = f'[ "$(test 1 = 1 && echo a)" = a ]; . {functions}; own_mpi_session; rmdir "$TMPDIR"; echo passed'
    assert in_shell({"TMPDIR": "/scratch/missing"}, f"exec 2>&1; {watch.watched(check)}") == "passed\n"


def test_a_container_gets_the_values_but_not_the_nodes_search_paths(in_shell):
    exports = shell.script(assets.ANSIBLE.parent / "bakery/experiment/scripts/image-env.sh")
    inside = 'eval "$(cat)"; printenv ODD LD_LIBRARY_PATH LIST; echo $image_env'
    command = f"{{\n{exports}}} | env -i bash -c {shlex.quote(inside)}"
    assert in_shell({"ODD": ODD, "LD_LIBRARY_PATH": "/x", "LIST": "/x:$LIST"}, command) == f"{ODD}\n-x ODD\n"


@pytest.mark.parametrize("provider", ["efa", "tcp"])
def test_the_nccl_suite_gets_its_log_and_does_not_hide_the_images_provider(in_shell, provider):
    variables = {
        "NCCL_DEBUG": "WARN",
        "NCCL_DEBUG_FILE": "/tmp/log",
        "FI_PROVIDER": provider,
        "NCCL_SOCKET_IFNAME": "en",
    }
    command = nccl.command(trial(str, transport="efa"))
    arguments = in_shell(variables, f"mpirun() {{ printf '%s\\n' \"$@\"; }}; {command}").splitlines()
    assert {"NCCL_DEBUG=INFO", "NCCL_DEBUG_FILE=", f"FI_PROVIDER={provider}", "NCCL_SOCKET_IFNAME=en"} < set(arguments)


@pytest.mark.parametrize(
    ("found", "said"),
    [
        ({"A": ODD, "L": "/a:/b"}, ""),
        ({"L": "/b"}, "A is not set.\nL lacks '/a'.\n"),
        ({"A": "b", "L": "/a"}, f"A is 'b', not {ODD!a}.\n"),
    ],
)
def test_the_boot_check_names_each_variable_that_differs(found, said):
    wanted = json.dumps({"A": ODD, "L": "/a:$L"})
    argv = [sys.executable, "-I", ROLE / "checks/differences.py"]
    done = subprocess.run(argv, input=wanted, env={"PATH": os.defpath} | found, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1 if said else 0, said)
