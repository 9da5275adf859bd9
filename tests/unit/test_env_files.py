"""environment.yml and requirements files: what is read from them, and what is refused with its place."""

import hashlib
import json
from collections import Counter

import pytest

from bakery.bake import fingerprint, input_lint
from bakery.core import files
from bakery.core.errors import BadInput
from bakery.recipe import rule_check
from bakery.recipe.load import load
from bakery.recipe.lock import solve, specs
from bakery.recipe.lock.packages import channel_url
from tests.unit.build_specs import step_of

ENVIRONMENT = """\
name: ours
channels:
  - pytorch
  - conda-forge
dependencies:
  - python=3.11
  - numpy=1.26.4=py311h64a7726_0
  - nvidia/label/cuda-12.1.0::cuda-nvcc
  - pip:
      - --extra-index-url https://example.com/simple
      - -r file:sub/needs.txt
      - -e git+https://example.com/thing@main#egg=thing
prefix: /home/me/miniconda3/envs/ours
"""
REQUIREMENTS = "--index-url https://example.com/simple\ntqdm>=4,<5\nsix==1.17.0 --hash=sha256:00\n"
AS_SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last line end": lambda text: text.strip().encode(),
    "comments": lambda text: ("# Ours, née theirs\n\n" + text.replace("\n", "  # [see the wiki]\n")).encode(),
    "spaces": lambda text: text.replace(">=4,<", " >= 4, < ").replace("python=", "python = ").encode(),
}


def recipe_with(project, arch="x86_64", **env):
    project.recipe("r", json.dumps({"os": "debian13", "arch": arch, "components": {"conda": {"envs": {"e": env}}}}))
    return load("r")


def specs_of(project, arch="x86_64", **texts):
    """The env of these texts, as its `file` and its `requirements`."""
    names = {"file": "environment.yml", "requirements": "requirements.txt"}
    for key, text in texts.items():
        project.write(f"recipes/{names[key]}", text)
    return specs.of(recipe_with(project, arch, **{key: names[key] for key in texts}).environments()["envs/e"])


def request_of(recipe):
    return solve.request(recipe, "envs/e", recipe.environments()["envs/e"])


def test_an_environment_file_gives_channels_specs_and_its_pip_part(project):
    project.write("recipes/sub/needs.txt", "-c limits.txt\ntqdm")
    project.write("recipes/sub/limits.txt", "tqdm<5\n-c more.txt\n-r wanted.txt")
    project.write("recipes/sub/more.txt", "six<2")
    project.write("recipes/sub/wanted.txt", "einops")
    found = specs_of(project, file=ENVIRONMENT)
    assert found.channels == ["pytorch", "conda-forge", "nvidia/label/cuda-12.1.0"]
    assert found.conda_specs() == [
        "numpy=1.26.4=py311h64a7726_0",
        "nvidia/label/cuda-12.1.0::cuda-nvcc",
        "pip",
        "python=3.11",
    ]
    assert list(map(str, found.pip.requirements)) == [
        "recipes/sub/wanted.txt:1: einops",
        "recipes/sub/needs.txt:2: tqdm",
        "recipes/environment.yml:12: git+https://example.com/thing@main#egg=thing",
    ]
    assert [line.text for line in found.pip.constraints] == ["tqdm<5", "six<2"]
    assert found.pip.values_of("--extra-index-url") == ["https://example.com/simple"]


@pytest.mark.parametrize(
    ("written", "channels"),
    [
        ("[]", ["conda-forge"]),
        ("[pytorch, nvidia]", ["pytorch", "nvidia", "conda-forge"]),
        ("[pytorch, nodefaults]", ["pytorch"]),
        ("[defaults, pytorch]", ["pytorch", "conda-forge"]),
        (f"[{channel_url('conda-forge')}/, nodefaults]", ["conda-forge"]),
        ("[pkgs/main, pkgs/free]", ["conda-forge"]),
        ("[https://example.com/ours/, ../mine]", ["https://example.com/ours", "file:mine", "conda-forge"]),
    ],
)
def test_channels(project, written, channels):
    assert specs_of(project, file=f"channels: {written}\ndependencies: [zlib]").channels == channels


def test_a_spec_that_names_defaults_is_solved_without_it(project):
    found = specs_of(project, file="dependencies: ['defaults::a', 'pkgs/main/linux-64::b']")
    assert (found.conda_specs(), found.channels) == (["a", "b"], ["conda-forge"])


def test_a_pip_outside_the_dependencies_is_told_where_it_belongs(project):
    [caveat] = specs_of(project, file="dependencies: [a]\npip: [b]").caveats
    assert "yml:2: a `pip` outside `dependencies` is not read" in caveat.message
    assert "`- pip:`" in caveat.remedy


@pytest.mark.parametrize(("arch", "conda", "pip"), [("x86_64", "a c e", ["g"]), ("arm64", "a d e", [])])
def test_selectors_choose_by_the_images_platform(project, arch, conda, pip):
    text = """
        dependencies:
          - a  # [unix]
          - b  # [win or osx]  # for laptops
          - c  # [linux and not aarch64]
          - d  # [aarch64]
          - sel(linux): e  # not needed on [win]
          - sel(osx): f
          - pip:
            - g  # [x86_64]
        """
    found = specs_of(project, arch, file=text)
    assert [line.text for line in found.conda] == conda.split()
    assert found.pip_lines() == pip


def test_what_is_not_honoured_is_a_warning_with_its_place(project):
    text = "channels: [defaults]\ndependencies:\n- pip:\n- zlib\nvariabels: {A: b}\nplatforms: [osx-arm64]"
    specs_of(project, file=text, requirements="")
    found = [f"{each.message} {each.fix}" for each in rule_check.findings(load("r")) if each.rule == "env-file"]
    assert len(found) == 5
    assert "yml:5: the key `variabels` is not read. Remove it. Did you mean 'variables'?" in found[0]
    assert "yml:3: `pip:` is empty" in found[1]
    assert "yml:6: `platforms` lacks the image's, linux-64" in found[2]
    assert "yml:1: conda-forge is used in place of `defaults`" in found[3]
    assert "recipes/requirements.txt is empty" in found[4]


@pytest.mark.parametrize(
    ("key", "text", "said"),
    [
        ("requirements", ENVIRONMENT, r"txt:1: this is a conda environment.yml.*\n.*`file`"),
        ("file", "# Ours\n" + REQUIREMENTS, r"yml:2: this looks like a pip requirements file.*\n.*`requirements`"),
        ("file", "# platform: linux-64\nzlib=1.3=h0_0", "yml:2: this is the output of `conda list`"),
        ("requirements", "# platform: linux-64\n@EXPLICIT", "txt:2: this is the output of `conda list`"),
        ("requirements", "six\nnumpy=1.26", r"txt:2: numpy=1.26: (?s:.*)pip needs =="),
        ("requirements", "Package Version\n------- -----", "txt:1: (?s:.*)table of `pip list`"),
        ("requirements", "six @ file:///home/conda/feedstock_root/six_1/work", "txt:1: .*`pip freeze` writes such"),
        ("requirements", "-i https://example.com/simple ours", "txt:1: .*--index-url takes one address"),
        ("requirements", "--no-deps", "txt:1: .*\n.*your own pip command in a script"),
        ("requirements", '[project]\nname = "ours"', "txt:1: (?s:.*)This is TOML"),
        ("requirements", "-e .", "txt:1: .: a folder of this machine"),
        ("requirements", "-e git+git@example.com:us/ours.git", r"txt:1: .*\n.*git\+ssh://"),
        ("requirements", "six \\\n --hash=sha256:00\n-c gone.txt", "txt:3: .*there is no file recipes/gone.txt"),
        ("requirements", "-c https://example.com/limits.txt", "txt:1: .*a file on a server"),
        ("requirements", "-r requirements.txt", "txt:1: .*includes itself"),
        ("requirements", "flash-attn --no-build-isolation", "txt:1: .*cannot honour the option --no-build-isolation"),
        ("requirements", "torch --index-url https://example.com", "txt:1: .*\nPut it on a line of its own"),
        ("requirements", "--extra-index https://example.com", "txt:1: (?s:.*)Did you mean '--extra-index-url'"),
        ("requirements", "a @ https://me:FAKE01@example.com/a.whl --no-deps", "txt:1: .*the option --no-deps"),
        ("file", "dependencies: [a]\nvariables: {A: it's}", "yml:2: conda cannot activate an env whose A has"),
        ("file", "name: ours", "environment.yml: the file lists no `dependencies`"),
        ("file", "dependencies:\n\t- zlib", "yml:2: (?s:.*)does not allow tabs"),
        ("file", "dependencies:\n- pip\n  - six", "yml:2: the next line is indented further"),
        ("file", "dependencies:\n- numpy: 1.26", "yml:2: `numpy:` is no part of `dependencies`"),
        ("file", "dependencies:\n- git+https://example.com/thing", "yml:2: .*this is for pip"),
        ("file", "dependencies:\n- pip:\n  - -e .[dev]", "yml:3: .*a folder of this machine"),
        ("file", "dependencies:\n- tomli  # [py<311]", r"yml:2: bakery cannot honour the selector \[py<311\]"),
        ("file", "dependencies: [a]\nchannels: [https://h/t/FAKE01/c]", "yml:2: .*a channel with credentials"),
        ("file", "dependencies: [a]\nvariables: {HF_TOKEN: FAKE01}", "yml:2: HF_TOKEN looks like a secret"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_place_and_by_check(project, key, text, said):
    with pytest.raises(BadInput, match=said) as refusal:
        specs_of(project, **{key: text})
    assert "FAKE" not in str(refusal.value)
    assert [finding.message for finding in input_lint.findings(load("r"))] == [refusal.value.message]


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
def test_files_as_people_save_them_ask_for_the_same(project, save):
    texts = {project.write("recipes/e.yml", ENVIRONMENT): ENVIRONMENT}
    texts[project.write("recipes/sub/needs.txt", REQUIREMENTS)] = REQUIREMENTS
    clean = request_of(recipe_with(project, file="e.yml"))
    for path, text in texts.items():
        path.write_bytes(save(text))
    assert request_of(load("r")) == clean


def test_tabs_and_continued_lines_ask_for_the_same(project):
    project.write("recipes/needs.txt", REQUIREMENTS)
    clean = request_of(recipe_with(project, requirements="needs.txt"))
    typed = (
        REQUIREMENTS.replace(" --hash", " \\\n\t--hash").replace("url ", "url\t").replace("tqdm", "# C:\\\n\ttqdm\t")
    )
    project.write("recipes/needs.txt", typed)
    assert request_of(load("r")) == clean


def test_a_pin_of_the_first_release_holds_whatever_the_spacing(project):
    project.write("recipes/needs.txt", "--pre --no-index\ntqdm >= 4\nsix==1.17.0 \\\n    --hash=sha256:00\n")
    recipe = recipe_with(project, pip=["einops == 0.3"], requirements="needs.txt")
    digest = hashlib.sha256(
        b"--pre --no-index\neinops == 0.3\nsix==1.17.0      --hash=sha256:00\ntqdm >= 4"
    ).hexdigest()
    released = f"pip, python=3.12, for x86_64, glibc 2.41, pip {digest[:12]}"
    assert solve.is_current(released, recipe, "envs/e", recipe.environments()["envs/e"])

    project.write("recipes/needs.txt", "--pre --no-index\ntqdm >= 5\nsix==1.17.0 \\\n    --hash=sha256:00\n")
    assert not solve.is_current(released, recipe, "envs/e", load("r").environments()["envs/e"])


def test_a_constraint_and_a_channel_are_part_of_the_request(project):
    project.write("recipes/limits.txt", "six<2")
    requests = set()
    for text in ("[{pip: [six]}]", "[{pip: [six, six<2]}]", "[{pip: [six, -c limits.txt]}]"):
        for channels in ("[]", "[pytorch]"):
            project.write("recipes/e.yml", f"channels: {channels}\ndependencies: {text}")
            requests.add(request_of(recipe_with(project, file="e.yml")))
    assert len(requests) == 6


def test_variables_keep_their_spelling_and_move_the_fingerprint_but_not_the_pins(project):
    specs_of(project, file="dependencies: [zlib]\nvariables: {A: False, B: false, C: 1.10, D: , PATH: /x}")
    before, request = step_of().spec, request_of(load("r"))
    assert before.variables.merged()["conda_variables"] == {"e": {"A": "False", "B": "false", "C": "1.10", "D": ""}}
    specs_of(project, file="dependencies: [zlib]\nvariables: {A: other}")
    assert fingerprint.changed(fingerprint.inputs(before), fingerprint.inputs(step_of().spec)) == ["component conda"]
    assert request_of(load("r")) == request


def test_each_file_is_read_once_so_that_an_edit_cannot_part_the_lock_from_the_bake(project, monkeypatch):
    project.write("recipes/e.yml", ENVIRONMENT)
    project.write("recipes/sub/needs.txt", "tqdm")
    recipe = recipe_with(project, file="e.yml")
    reads, read_text = Counter(), files.read_text
    monkeypatch.setattr(files, "read_text", lambda path: reads.update([path.name]) or read_text(path))
    first = request_of(recipe)
    project.write("recipes/sub/needs.txt", "six")
    input_lint.findings(recipe)
    assert request_of(recipe.for_cloud(local=True)) == first
    assert reads == {"e.yml": 1, "needs.txt": 1}
