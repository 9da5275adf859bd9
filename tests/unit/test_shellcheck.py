"""scripts/shellcheck.py finds shell wherever the repository keeps it, and names the file and line of a mistake."""

import textwrap

import pytest

from scripts import shellcheck

CHECKS = "ansible/roles/r/checks/main.yml"


@pytest.fixture
def findings(tmp_path):
    """Gives a function that writes one file and returns the place and code of each finding."""

    def of(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        found = shellcheck.findings(tmp_path, {"bakery_user"})
        return [": ".join(finding.split(": ")[:2]) for finding in found]

    return of


@pytest.mark.parametrize("name", ["bakery/new.sh", ".ci/run", "ansible/roles/r/templates/wrapper.j2"])
def test_a_file_is_found_by_its_suffix_or_shebang(findings, name):
    assert findings(name, "#!/bin/sh\nset -e\nrm $1\n") == [f"{name}:3: SC2086"]


def test_a_check_may_use_the_shared_functions_and_the_recipes_variables(findings):
    checks = """
        checks:
          - name: good
            each: bakery_targets
            run: id "$bakery_user" || fail "no user for $item"
        """
    assert findings(CHECKS, checks) == []


def test_a_check_that_misspells_a_variable_is_named_by_its_line(findings):
    checks = """
        checks:
          - name: bad
            run: |
              id "$bakery_user"
              id "$bakery_usr"
        """
    assert findings(CHECKS, checks) == [f"{CHECKS}:5: SC2154"]


def test_a_shell_task_in_a_block_is_checked_for_the_shell_that_runs_it(findings):
    tasks = """
        - block:
            - ansible.builtin.shell:
                cmd: "[[ -e {{ path | quote }} ]]"
                executable: /bin/bash
            - ansible.builtin.shell: "[[ -e {{ path | quote }} ]]"
        """
    assert findings("ansible/tasks.yml", tasks) == ["ansible/tasks.yml:5: SC3010"]
