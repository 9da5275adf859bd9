import json
import socket
import subprocess
import sys

import pytest

from bakery import tracking
from bakery.aws import credentials
from bakery.core import redact, settings
from bakery.core.errors import BadInput
from bakery.local import host


def test_without_credentials_it_says_so_before_any_slow_work_and_suggests_local(project):
    script = """
        import sys, time
        from bakery.cli.main import main

        def report(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"):
                print(event, arguments)

        sys.addaudithook(report)
        time.sleep = lambda seconds: print("sleep", seconds)
        sys.argv = ["bakery", "build", "efa-debian13-base"]
        main()
        """
    done = project.python(script)
    assert "no AWS credentials" in done.stderr and "--local" in done.stderr
    assert (done.returncode, done.stdout) == (1, "")


def test_without_a_region_it_says_so(project):
    keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    assert "--region" in project.run("images", code=2, env=keys).stderr


def test_shared_options_work_before_and_after_the_command(project):
    assert json.loads(project.run("recipes", "--json").stdout) == project.json("recipes")


def test_an_unknown_recipe_gets_a_suggestion(project):
    assert "Did you mean 'efa-debian13-base'?" in project.run("plan", "efa-debian13-bsae", code=2).stderr


def test_init_writes_a_recipe_that_loads_and_overwrites_nothing(project):
    project.run("init", "--region", "eu-west-1")
    assert project.json("recipes", "my-image")["os"] == "debian13"
    assert settings.load().region == "eu-west-1"
    mine = project.write("bakery.toml", "# mine")
    assert {row["outcome"] for row in project.json("init")} == {"kept"}
    assert mine.read_text() == "# mine"


def test_doctor_gives_the_fix_for_missing_credentials(project):
    problems = [f for f in project.json("doctor", code=1) if f["status"] == "problem"]
    assert [(f["check"], "--local" in f["fix"]) for f in problems] == [("credentials", True)]


def test_importing_bakery_loads_no_heavy_library(project):
    script = "import sys, bakery.cli.main; print({'boto3', 'wandb', 'pydantic', 'rich', 'asyncssh'} & set(sys.modules))"
    assert project.python(script).stdout.strip() == "set()"


def test_flags_beat_variables_which_beat_the_file(project, monkeypatch):
    project.write("bakery.toml", 'region = "us-east-2"\nsubnet = "subnet-1"\nbucket = "b"\n[local]\nsubnet = ""')
    monkeypatch.setenv("BAKERY_REGION", "us-west-2")
    assert (settings.load().region, settings.load().bucket, settings.load().subnet) == ("us-west-2", "b", "subnet-1")
    assert settings.load(region="eu-west-1").region == "eu-west-1"
    assert settings.load(local=True).subnet is None


def test_a_misspelt_setting_is_placed_and_corrected(project):
    project.write("bakery.toml", '# ours\nregoin = "us-east-2"')
    with pytest.raises(BadInput, match=r"bakery\.toml:2.*Did you mean 'region'"):
        settings.load()


def test_a_user_who_cannot_run_podman_is_told_why_and_what_to_do(monkeypatch):
    monkeypatch.setattr(host, "is_root", lambda: False)
    monkeypatch.setattr(host.os, "access", lambda path, mode: path != "/dev/net/tun")
    [problem] = [problem for problem in host.instance_problems() if "/dev/net/tun" in problem.message]
    assert "sudo" in problem.remedy


def test_packer_gets_a_profiles_credentials_without_seeing_the_profile(project, monkeypatch):
    answer = project.write("answer", '{"Version": 1, "AccessKeyId": "id", "SecretAccessKey": "from-the-profile"}')
    config = project.write("config", f"[profile team]\ncredential_process = cat {answer}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    env = credentials.environment(project.dir, "team", None)
    script = "import boto3; print(boto3.Session().get_credentials().secret_key)"
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "from-the-profile"
    assert env["AWS_CONFIG_FILE"] != str(config)


def test_a_wandb_that_hangs_costs_only_its_timeout_and_the_run_is_kept_offline(project, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.delenv("WANDB_MODE")
        monkeypatch.setenv("WANDB_API_KEY", "1" * 40)
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        tracking.record(settings.load(home=project.state, wandb_timeout="3s"), tracking.Run("bake", "n", "g", {"a": 1}))
    assert "did not answer within 3s" in caplog.text
    assert [run.config["a"] for run in project.wandb_runs()] == [1]


def test_secrets_are_masked_by_name_value_and_shape():
    redact.remember("hunter2hunter2")
    data = {"hf_token": 1234, "token_file": "/x", "log": "hunter2hunter2 https://me:pw@host/x?X-Amz-Signature=f00&a=1"}
    assert redact.data(data) == {
        "hf_token": "[redacted]",
        "token_file": "/x",
        "log": "[redacted] https://[redacted]@host/x?X-Amz-Signature=[redacted]&a=1",
    }
