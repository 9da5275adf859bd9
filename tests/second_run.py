"""Running shipped roles a second time on the same builder, and reading what that changed."""

import json


def second_run_role(cloud, roles):
    """Writes a role that runs these shipped roles again, and gives the entry for a recipe's `roles`."""
    tasks = [{"name": "The second run begins", "ansible.builtin.meta": "noop"}]
    tasks += [{"name": f"Run {role} again", "ansible.builtin.include_role": {"name": role}} for role in roles]
    cloud.write("recipes/roles/again/tasks/main.yml", json.dumps(tasks))
    return "./roles/again"


def second_run(cloud, recipe):
    """The outcome of each task of the second run, from the bake's log, as pairs of the task and its status."""
    log = cloud.run("show", recipe, "--log").stdout
    lines = [line.partition("amazon-ebs.image: ")[2] for line in log.splitlines()]
    outcomes = []
    for line in lines[lines.index("TASK [again: The second run begins]") :]:
        if line.startswith("TASK [cleanup: "):
            break
        if line.startswith("TASK ["):
            task = line.removeprefix("TASK [").removesuffix("]")
        elif line in ("ok", "changed", "skipped"):
            outcomes.append((task, line))
    return outcomes


def assert_second_run_changed_nothing(cloud, recipe, roles):
    outcomes = second_run(cloud, recipe)
    assert {task.partition(":")[0] for task, _ in outcomes} >= set(roles)
    assert [task for task, status in outcomes if status == "changed"] == []
