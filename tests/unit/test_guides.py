"""The pages for newcomers show recipes that load and commands that exist. Their bakes are in tests/e2e."""

import re
import shutil

import typer

from bakery.cli.app import app
from bakery.core import settings
from tests import in_process
from tests.manual import files_of, lines_not_printed
from tests.project import ROOT

EXAMPLE = ROOT / "examples/team"
FROM_PACKER = ROOT / "docs/from-packer.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), EXAMPLE / "README.md"]
# What the recipe of "Coming from Packer" takes over from the template's repository.
PACKER_USERS_FILES = {
    "environment.yml": "dependencies: [python=3.12]\n",
    "files/nccl.conf": "NCCL_DEBUG=WARN\n",
    "scripts/limits.sh": "ulimit -n\n",
    "scripts/download-models.sh": 'test -n "$HF_TOKEN"\n',
    "roles/monitoring/tasks/main.yml": "- {name: Answer, ansible.builtin.ping: {}}\n",
}


def write(project, texts):
    for path, text in texts.items():
        project.write(path, text)


def findings(recipe):
    [report] = in_process.run_json("check", recipe)
    return report["findings"]


def code_in(page):
    """The page's shell blocks, and its words between backticks."""
    text = page.read_text()
    return re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL) + re.findall(r"`[^`\n]+`", text)


def test_the_recipe_and_settings_for_packers_template_pass_check(project):
    write(project, PACKER_USERS_FILES | files_of(FROM_PACKER))
    assert findings("trainer") == []
    assert settings.load().publish_regions == ("us-west-2",)


def test_the_examples_recipe_for_gpus_passes_check(project):
    shutil.copytree(EXAMPLE, project.dir, dirs_exist_ok=True)
    write(project, files_of(EXAMPLE / "README.md"))
    assert findings("trainer-gpu") == []


def test_the_first_role_of_the_manual_is_the_one_that_init_writes(project):
    shown = files_of(ROOT / "docs/roles.md")
    in_process.run("init")
    project.write("recipes/web.yaml", shown.pop("recipes/web.yaml"))
    assert len(shown) == 3
    for path, text in shown.items():
        assert (project.dir / path).read_text().endswith(text)
    assert findings("web") == []


def test_each_command_that_a_page_names_exists_with_its_flags():
    code = "\n".join(text for page in PAGES for text in code_in(page))
    mentions = re.findall(r"(?:^|^\$ |`)bakery (?!COMMAND)([^`#\n]+)", code, re.MULTILINE)
    assert mentions
    program = typer.main.get_command(app)
    for mention in mentions:
        words = mention.partition(" -- ")[0].split()
        command = program
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            assert words[0] in command.commands, mention
            command = command.commands[words.pop(0)]
        flags = {flag for option in command.params for flag in option.opts} | {"--help"}
        assert [word for word in words if word.startswith("--") and word not in flags] == [], mention


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[[^]]+\]\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_a_pages_output_may_differ_in_ids_and_times_but_not_in_words_or_order():
    shown = "Baked w-20260101.1 in 41s\n...\nami-0123456789abcdef0\n"
    assert lines_not_printed(shown, "[01:05] Baked w-20270203.12 in 1m05s\nmore\nami-0fedcba9876543210\n") == []
    assert lines_not_printed(shown, "Reused w-20260101.1 in 41s\nami-0123456789abcdef0\n") == [shown.splitlines()[0]]
    assert lines_not_printed(shown, "ami-0123456789abcdef0\nBaked w-20260101.1 in 41s\n") == [shown.splitlines()[2]]
