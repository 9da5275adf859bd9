"""What is recognised as a secret, in which spellings, and the places through which all output passes."""

import base64
import html
import json
import shlex
import subprocess
from urllib.parse import quote, quote_plus

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bakery.cli.app import table
from bakery.core import progress, redact
from bakery.core.errors import BakeryError
from bakery.registry.record import Record
from tests.in_process import run
from tests.unit.fake_registry import registry, version

__all__ = ["registry"]

AWKWARD = "LEFT'a\"b\\c,d $e%f/ä😀&<RIGHT"
ESCAPES = {
    "json": json.dumps,
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "python": repr,
    "python bytes": lambda text: repr(text.encode()),
    "yaml, single quotes": lambda text: yaml.dump(text, default_style="'", allow_unicode=True),
    "yaml, double quotes": lambda text: yaml.dump(text, default_style='"'),
    "shell": shlex.quote,
    "shell in json": lambda text: json.dumps(shlex.quote(text)),
    "url": lambda text: quote(text, safe=""),
    "url twice": lambda text: quote(quote(text)),
    "query": quote_plus,
    "html": html.escape,
}


@pytest.mark.parametrize(
    "name",
    [
        "secrets",
        "api_keys",
        "hfToken",
        "github_pat",
        "wandb_key",
        "db_pass",
        "PGPASSWORD",
        "MYSQL_PWD",
        "clientSecret",
        "apiKey",
        "NGC_KEY",
        "AWS_ACCESS_KEY_ID",
        "docker_auth",
        "private_key_pem",
    ],
)
def test_a_name_shows_a_secret(name):
    assert redact.data({name: "x"}) == {name: "[redacted]"}


@pytest.mark.parametrize(
    "name",
    [
        "PWD",
        "PATH",
        "key",
        "tokenizer",
        "max_tokens",
        "token_file",
        "ssh_public_key",
        "kms_key",
        "key_url",
        "bypass",
        "author",
        "SSH_AUTH_SOCK",
        "model_key",
        "secrets_region",
        "secret_arn",
        "eos_token",
    ],
)
def test_a_name_that_only_resembles_a_secrets_is_left_alone(name):
    assert redact.data({name: "x"}) == {name: "x"}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("https://me@corp.example:pw@host/simple", "https://[redacted]@host/simple"),
        ("postgres://me:p/w@host/db", "postgres://[redacted]@host/db"),
        ("https://a-token@host/", "https://[redacted]@host/"),
        ("https://host/m?api_key=abc&a=1", "https://host/m?api_key=[redacted]&a=1"),
        ("--set vars.hf_token=abc --set a=b", "--set vars.hf_token=[redacted] --set a=b"),
        ("run --env=DB_PASS='a b' x", "run --env=DB_PASS='[redacted]' x"),
        ("login hf_" + "a" * 34, "login [redacted]"),
        ("api_token=12345678 db_pass=1.2345", "api_token=[redacted] db_pass=[redacted]"),
        ("Authorization: Bearer abc.def", "Authorization: Bearer [redacted]"),
    ],
)
def test_a_shape_shows_a_secret(text, masked):
    assert redact.text(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "https://ci:${TOKEN}@host/x?token=${OTHER}",
        "git+ssh://git@host/repo.git@main",
        "http://host:8080/repo.git@main",
        'TOKEN="$OTHER" use_token=true',
        "loss=1.2 tokens=52000, time_to_first_token=0.231 token_acc=0.91 token_latency=12.5ms pass=ok",
        "https://[redacted]@host/?sig=[redacted]",
    ],
)
def test_a_reference_or_a_login_name_is_left_alone(text):
    assert redact.text(text) == text


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
def test_a_secret_is_masked_in_any_escaping(escape):
    redact.remember(AWKWARD)
    masked = redact.text(escape(AWKWARD))
    assert "[redacted]" in masked
    assert "LEFT" not in masked and "RIGHT" not in masked


@given(middle=st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), max_size=8))
def test_any_secret_is_masked_in_any_escaping(middle):
    secret = f"LEFT{middle}RIGHT"
    redact.remember(secret)
    for name, escape in ESCAPES.items():
        assert "RIGHT" not in redact.text(escape(secret)), name


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_a_secret_is_masked_in_bashs_trace(locale):
    redact.remember(AWKWARD)
    argv = ["bash", "-xc", ': "$1"', "-", AWKWARD]
    trace = subprocess.run(argv, env={"LC_ALL": locale}, capture_output=True, text=True).stderr
    assert "RIGHT" in trace
    assert "RIGHT" not in redact.text(trace)


@pytest.mark.parametrize("user", ["a", "ci", "bob"])
def test_a_secret_is_masked_in_base64_wherever_it_stands(user):
    redact.remember("open-sesame-0001")
    encoded = base64.b64encode(f"{user}:open-sesame-0001".encode()).decode()
    left, _, right = redact.text(encoded).partition("[redacted]")
    assert len(left) <= 6 and len(right) <= 4


@pytest.mark.parametrize(
    "wrap",
    [lambda text: base64.encodebytes(text.encode()).decode(), lambda text: yaml.dump({"key": text}, width=60)],
    ids=["base64", "yaml"],
)
def test_a_secret_that_a_program_wraps_is_masked_line_by_line(wrap):
    secret = " ".join(f"word-number-{number}" for number in range(11))
    redact.remember_declared(secret)
    lines = wrap(secret).splitlines()
    assert len(lines) > 2
    for line in lines:
        assert len(redact.text(line).replace("[redacted]", "").strip()) <= len("key:"), line


def test_a_count_of_tokens_is_no_secret():
    variables = {"train_tokens": 1048576, "api_tokens": ["abc"]}
    assert redact.data(variables) == {"train_tokens": 1048576, "api_tokens": ["[redacted]"]}


def test_a_malformed_set_does_not_show_its_value(project):
    project.recipe("r", "os: debian13")
    error = run("check", "r", "--set", "vars.api_token:the-value", code=2).stderr
    assert "vars.api_token [redacted] is not KEY=VALUE" in error


def test_each_line_of_a_long_secret_is_masked():
    redact.remember("first-line-1\nsecond-line-2\n")
    assert redact.text("| second-line-2") == "| [redacted]"


def test_the_password_of_a_url_in_vars_is_masked_by_itself():
    redact.remember(*redact.secrets_in({"index": "https://ci:open%20sesame@host/"}))
    assert redact.text("tried open sesame") == "tried [redacted]"


def test_progress_is_masked_before_any_handler(caplog):
    redact.remember(AWKWARD)
    progress.warn(f"100% {AWKWARD}")
    assert caplog.messages == ["100% [redacted]"]


def test_an_error_is_masked_for_a_python_caller_too():
    redact.remember(AWKWARD)
    assert str(BakeryError("It failed.", details=AWKWARD)) == "It failed.\n[redacted]"


def test_the_record_masks_every_document(registry):
    redact.remember(AWKWARD)
    Record(registry.cloud).write("any.json", {"deep": [{"reason": f"with {AWKWARD}"}], "count": 1})
    assert registry.stored("any.json") == {"deep": [{"reason": "with [redacted]"}], "count": 1}


def test_a_password_that_is_an_ordinary_word_garbles_no_document(registry):
    redact.remember("ubuntu")
    Record(registry.cloud).write("any.json", {"os": "ubuntu2404"})
    assert registry.stored("any.json") == {"os": "ubuntu2404"}


def test_a_reason_is_stored_and_shown_without_its_secrets(registry):
    registry.add(1)
    reason = "from https://ci:hunter2@host/ with hf_token=abc"
    printed = registry.run("promote", f"web:{version(1)}", "stable", "--force", "--reason", reason)
    for text in (*printed, registry.run("history", "web").out, str(registry.scripted.objects)):
        assert "hunter2" not in text and "=abc" not in text


def test_a_secret_that_an_earlier_release_stored_is_not_shown(registry):
    registry.add(1)
    registry.run("promote", f"web:{version(1)}", "stable", "--force", "--reason", "PLACE")
    key = "recipes/web/ledger.json"
    registry.scripted.objects[key] = registry.scripted.objects[key].replace(b"PLACE", b"--set vars.hf_token=hunter2")
    assert "hf_token=[redacted]" in registry.run("history", "web").out
    assert registry.json("history", "web")[0]["reason"] == "--set vars.hf_token=[redacted]"


def test_the_variables_that_teams_really_write_are_masked_in_the_resolved_recipe(project):
    project.recipe(
        "r",
        r"""
        os: debian13
        vars:
          db_password: 'FAKE"quote\0000002'
          secrets: {db: FAKEplural0000005}
          api_keys: [FAKEplural0000006]
          hfToken: FAKEcamel0000007
          github_pat: FAKEpat0000008
          wandb_key: FAKEwandb0000009
          db_pass: FAKEpass0000010
          PGPASSWORD: FAKEpg0000011
          model_url: https://example.invalid/m.bin?private_token=FAKEurl0000012
          blob_url: https://example.invalid/m.bin?sv=1&sig=FAKEurl0000013
          index_url: https://me@corp.example:FAKEurl0000014@example.invalid/simple
          greeting: hello
        """,
    )
    shown = run("recipes", "r").stdout
    assert "FAKE" not in shown
    assert json.loads(shown)["vars"]["greeting"] == "hello"


def test_a_cell_cannot_fake_a_row_or_move_the_cursor():
    assert table(["reason"], [["ok\nfake \x1b[2K é"]]).splitlines() == ["REASON", r"ok\nfake \x1b[2K é"]
