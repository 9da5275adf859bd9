"""What an installed bakery says of itself: its help and its manual."""

import re

import pytest
import typer

from bakery.cli import listing
from bakery.cli.app import app
from bakery.project import manual
from tests import citations
from tests.in_process import run, run_json
from tests.project import ROOT


def test_every_command_is_listed_once_under_its_job():
    text = run("--help").stdout.partition("Show this message and exit.")[2]
    assert re.findall(r"^(\w.*):$", text, re.MULTILINE) == list(listing.JOBS)
    assert sorted(re.findall(r"^  (\S+)", text.partition("`bakery COMMAND")[0], re.MULTILINE)) == sorted(
        typer.main.get_command(app).commands
    )


def test_a_command_without_a_job_is_still_listed():
    assert listing.by_job(["new", "build"]) == {"Bake an image": ["build"], "Other commands": ["new"]}


@pytest.mark.parametrize("group", [(), ("cluster",)])
def test_no_summary_is_cut_off(monkeypatch, group):
    monkeypatch.setenv("COLUMNS", "60")
    printed = "".join(run(*group, "--help").stdout.split())
    parent = typer.main.get_command(app)
    for name in group:
        parent = parent.commands[name]
    for name, command in parent.commands.items():
        first_sentence = " ".join(command.help.split()).split(". ")[0]
        assert name + first_sentence.replace(" ", "") in printed


def test_docs_lists_every_page_with_its_title():
    rows = run_json("docs")
    assert [row["page"] for row in rows] == sorted(path.stem for path in ROOT.glob("docs/*.md"))
    assert {"page": "local-cloud", "title": "The local cloud"} in rows


@pytest.mark.parametrize("name", ["secrets", "secrets.md", "docs/secrets.md", "Secrets"])
def test_docs_prints_a_page_as_it_is_written(name):
    assert run("docs", name).stdout == (ROOT / "docs/secrets.md").read_text()


@pytest.mark.parametrize(
    "words",
    [("architecture", "the-fingerprint"), ("architecture", "The fingerprint"), ("architecture.md#the-fingerprint",)],
)
def test_docs_prints_one_section_with_those_inside_it(words):
    text = run("docs", *words).stdout
    assert text.startswith("## The fingerprint\n")
    assert "### Dependencies" in text
    assert "## Choices" not in text


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["recipe"], "Did you mean 'recipes'?"),
        (["../README"], "Choose from: architecture"),
        (["architecture", "fingerprint"], "Did you mean 'the-fingerprint'?"),
    ],
)
def test_docs_offers_what_there_is(words, remedy):
    assert remedy in run("docs", *words, code=2).stderr


@pytest.mark.parametrize(
    ("key", "words"),
    [("packages", "devtools"), ("pip", "bakery docs python"), ("region", "bakery.toml"), ("name", "named by its file")],
)
def test_a_key_that_belongs_elsewhere_is_told_where(project, key, words):
    project.recipe("web", f"os: debian13\n{key}: x")
    assert words in run("check", "web", code=2).stdout


def test_every_page_and_section_that_is_cited_exists():
    cited = citations.cited()
    assert {("recipes",), ("local-cloud", "what-it-needs")} <= set(cited)
    for name, *section in cited:
        assert manual.page(name).text(*section).startswith("#")


def test_nothing_that_is_installed_cites_a_file_that_only_a_clone_has():
    pattern = re.compile(rf"(?<![\w/])docs/({'|'.join(manual.page_names())})\.md|scripts/system-packages")
    found = [path for path, text in citations.shipped_texts().items() if pattern.search(text)]
    assert found == [], "Write `bakery docs PAGE`."
