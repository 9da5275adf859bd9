"""What only a new process, or the real Packer, can show. Nothing here boots an instance."""

import itertools
import json
import subprocess
import sys

from bakery.aws import credentials
from bakery.bake.ami import hcl, packer
from bakery.core import settings
from tests.project import ASCII_LOCALE

AWKWARD = ["${", "%{", "$", "%", "{", "}", '"', "\\", "\n", "$(id)", "é", "😀", " ", "a"]


def test_importing_bakery_loads_no_heavy_library(project):
    script = "import sys, bakery.cli.main; print({'boto3', 'wandb', 'pydantic', 'rich', 'asyncssh'} & set(sys.modules))"
    assert project.python(script).stdout.strip() == "set()"


def test_accents_survive_an_ascii_locale(project):
    project.write("recipes/r.yaml", "os: debian13\ntags: {équipe: Zoë}\n")
    assert project.json("recipes", "r", env=ASCII_LOCALE)["tags"] == {"équipe": "Zoë"}


def test_packer_gets_a_profiles_credentials_without_seeing_the_profile(project, monkeypatch):
    answer = project.write("answer", '{"Version": 1, "AccessKeyId": "id", "SecretAccessKey": "from-the-profile"}')
    config = project.write("config", f"[profile team]\ncredential_process = cat {answer}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    env = credentials.environment(project.dir, "team", None)
    script = "import boto3; print(boto3.Session().get_credentials().secret_key)"
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "from-the-profile"
    assert env["AWS_CONFIG_FILE"] != str(config)


def test_real_packer_reads_every_escaped_string_back(project):
    texts = ["".join(parts) for parts in itertools.product(AWKWARD, repeat=3)]
    project.write("t.pkr.hcl", f"locals {{\n  texts = {hcl.literal(texts)}\n}}\n")
    tool = packer.find(settings.load(), local=True)
    done = subprocess.run(
        [tool.path, "console", "t.pkr.hcl"], input="jsonencode(local.texts)", capture_output=True, text=True
    )
    assert json.loads(done.stdout) == texts
