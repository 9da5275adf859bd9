"""The strategy of a bake, under real Ansible and Mitogen on this machine."""

import json
import subprocess
import sys

from bakery.bake import play
from bakery.core import settings
from tests.project import BIN

PROBE = """
from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({})
module.exit_json(
    grows_in_place="bytearray" in AnsibleModule.run_command.__code__.co_names,
    text=module.run_command(["sh", "-c", "echo out; echo err >&2; exit 3"]),
    binary=[type(part).__name__ for part in module.run_command(["echo"], encoding=None)],
    prompt=module.run_command(["echo", "Sure?"], prompt_regex="Sure")[:2],
)
"""


def test_modules_gather_a_commands_output_in_place_and_get_the_same_results(project):
    project.write("library/probe.py", PROBE)
    keep = {"copy": {"dest": str(project.dir / "result.json"), "content": "{{ result | to_json }}"}}
    tasks = [{"probe": {}, "register": "result"}, keep]
    project.write("play.yml", json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    env = play.environment(project.env, project.dir, settings.load(), {})
    argv = [BIN / "ansible-playbook", "-i", "builder,", "-c", "local", "play.yml"]
    argv += ["-e", f"ansible_python_interpreter={sys.executable}"]
    subprocess.run(argv, cwd=project.dir, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)

    result = json.loads((project.dir / "result.json").read_text())
    assert result["grows_in_place"]
    assert result["text"] == [3, "out\n", "err\n"]
    assert result["binary"] == ["int", "bytes", "bytes"]
    assert result["prompt"] == [257, "Sure?\n"]
