"""A role's dependencies and a collection through real bakes: they run, and an edit of one is never missed."""

import pytest

ROLES = "../home/.ansible/roles"
SITE = "../home/.ansible/collections/ansible_collections/acme/site"
MODULE = """
from ansible.module_utils.basic import AnsibleModule
from ansible_collections.acme.base.plugins.module_utils.words import WORD

module = AnsibleModule({"prefix": {}})
with open("/etc/from-module", "w") as file:
    file.write(module.params["prefix"] + WORD + "\\n")
module.exit_json(changed=True)
"""
WORDS = "../home/.ansible/collections/ansible_collections/acme/base/plugins/module_utils/words.py"
TASKS = """
- acme.site.note: {prefix: "{{ 'module ' | acme.site.shout }}"}
- ansible.builtin.include_role: {name: acme.site.motd}
- ansible.builtin.copy: {dest: /etc/from-environment, content: "{{ lookup('env', 'APP_VERSION') }}\\n"}
"""


def writes(name, text):
    return f'- ansible.builtin.copy: {{dest: /etc/from-{name}, content: "{text}\\n"}}'


@pytest.mark.slow
def test_dependencies_and_collections_are_baked_and_an_edit_bakes_again(cloud):
    cloud.recipe("app", "os: debian13\nroles: [./roles/app]")
    cloud.write("recipes/roles/app/tasks/main.yml", TASKS)
    cloud.write("recipes/roles/app/meta/main.yml", f"dependencies: [acme.tool, {cloud.dir}/common/dep]")
    cloud.write("common/dep/tasks/main.yml", writes("path", "path one"))
    cloud.write(f"{ROLES}/acme.tool/tasks/main.yml", writes("tool", "tool one"))
    cloud.write(f"{ROLES}/acme.tool/checks/main.yml", "checks: [{name: tool is there, run: test -s /etc/from-tool}]")
    assert "ansible-galaxy collection install acme.site" in cloud.run("build", "app", code=2).stderr
    assert cloud.instances() == []

    cloud.write(f"{SITE}/roles/motd/tasks/main.yml", writes("role", "role one"))
    cloud.write(f"{SITE}/plugins/modules/note.py", MODULE)
    shout = "class FilterModule:\n    def filters(self):\n        return {'shout': str.upper}\n"
    cloud.write(f"{SITE}/plugins/filter/loud.py", shout)
    cloud.write(WORDS, "WORD = 'one'")
    first = cloud.build("app")
    assert "tool is there" in {check["name"] for check in cloud.json("show", first["name"])["checks"]}

    again = cloud.run("build", "app")
    assert "reuse" in again.stderr
    assert "recipes/roles/app/tasks/main.yml:3: the lookup `env` reads APP_VERSION" in again.stderr

    cloud.write(f"{ROLES}/acme.tool/tasks/main.yml", writes("tool", "tool two"))
    cloud.write(WORDS, "WORD = 'two'")
    assert cloud.json("plan", "app")[0]["reason"].endswith(": collection acme.base, dependency acme.tool")
    with cloud.instance(cloud.build("app")) as ssh:
        written = ssh("cd /etc && cat from-tool from-path from-role from-module")
    assert written.splitlines() == ["tool two", "path one", "role one", "MODULE two"]
