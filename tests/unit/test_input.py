"""Files as people really save them, and text that must stay text."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml.reader import Reader

from bakery.cluster import host_file
from bakery.core import settings as bakery_settings
from bakery.core import yamlfile
from bakery.core.errors import BadInput, BakeryError
from bakery.experiment.load import load as load_experiment
from bakery.recipe.load import load
from bakery.recipe.lock import lockfile
from tests.in_process import run, run_json
from tests.nccl_logs import log
from tests.unit.build_specs import fingerprint_of

FORMS = {
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "trailing spaces and blank lines": lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
}
LOCK = {"schema": 1, "recipes": {"r": {"archives": {"a": {"source": "é", "sha256": "A" * 64}}}}}
KINDS = {
    "r.yaml": ("os: debian13\ntags: {équipe: 1.20}\n", lambda path, project: load(str(path)).resolved()),
    "bakery.toml": ('region = "us-east-2"\n', lambda path, project: bakery_settings.load().region),
    "bakery.lock": (json.dumps(LOCK, indent=1), lambda path, project: lockfile.read(path)),
    "e.yaml": ("image: x\ncommand: é\n", lambda path, project: load_experiment(path).experiment),
    "hosts.txt": ("10.0.0.1\t10.0.0.2 slots=8 # two\nNode-3,\n", lambda path, project: host_file.read(path)),
    "nccl.log": (log(), lambda path, project: run_json("bench", "parse", path)),
}
UNCHECKED = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
with_project = settings(max_examples=10, suppress_health_check=UNCHECKED)
awkward = st.lists(
    st.sampled_from(["${", "%{", "$", "%", "{", "}", '"', "\\", "\n", "$(id)", "é", "😀", " ", "a"])
).map("".join)


@pytest.mark.parametrize("name", KINDS)
def test_every_saved_form_reads_as_the_clean_file(project, monkeypatch, name):
    text, read = KINDS[name]
    path = project.write(f"mes données/{name}", text)
    monkeypatch.chdir(path.parent)
    clean = read(path, project)
    for form, save in FORMS.items():
        path.write_bytes(save(text))
        assert read(path, project) == clean, form


def test_letter_case_of_values_does_not_matter(project):
    project.recipe("r", "os: Debian13\narch: X86_64\nbuilder: {disk_type: GP3, spot: True}\ntargets: [P5.48xlarge]")
    recipe = load("r")
    assert recipe.system.name == "debian13"
    assert recipe.target.names == ("p5.48xlarge",)
    assert recipe.written.builder.spot is True


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else 'x'] * 9)}]\n" for n in range(12)).encode(),
            "aliases",
        ),
        (b"vars: &a {b: *a}", "aliases"),
        (b"vars: " + b"[" * 5000, "nested too deeply"),
        (b"#" * (2 << 20), "larger than 1 MiB"),
        ("os: debian13\n# é".encode("latin-1"), "r.yaml:2: this is not UTF-8"),
    ],
    ids=["alias bomb", "alias cycle", "depth", "size", "encoding"],
)
def test_a_hostile_file_is_refused(project, content, words):
    project.recipe("r").write_bytes(content)
    with pytest.raises(BadInput, match=words):
        load("r")


@pytest.fixture
def characters_read(monkeypatch):
    """Gives how much text the YAML library has gone through, which is what a refusal costs."""
    lengths, forward = [], Reader.forward

    def counted(self, length=1):
        lengths.append(length)
        forward(self, length)

    monkeypatch.setattr(Reader, "forward", counted)
    return lambda: sum(lengths)


@pytest.mark.parametrize("opening", ["[", "{", "{a: ", "[a: ", "[{", "[\n", "- ", "? ", "- ? ", "[&a ", "[? "])
def test_deep_nesting_is_refused_without_reading_further(characters_read, opening):
    with pytest.raises(BadInput, match=r"r\.yaml:\d+: nested too deeply"):
        yamlfile.parse(opening * 5000, "r.yaml")
    assert characters_read() <= len(opening) * (yamlfile.DEEPEST + 2)


def test_the_deepest_nesting_allowed_is_read():
    text = "[" * (yamlfile.DEEPEST + 1) + "]" * (yamlfile.DEEPEST + 1)
    assert yamlfile.parse(text, "r.yaml").data == json.loads(text)


def test_too_many_values_are_refused_without_reading_further(characters_read, monkeypatch):
    monkeypatch.setattr(yamlfile, "MOST_VALUES", 100)
    assert len(yamlfile.parse("".join(f"k{n}: 1\n" for n in range(99)), "r.yaml").data) == 99
    with pytest.raises(BadInput, match="more than 100 values"):
        yamlfile.parse("- 1\n" * 100_000, "r.yaml")
    assert characters_read() < 2000


DEEP = "[" * 5000


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [
        ("unused", "", ["recipes", "r", "--set", f"vars.x={DEEP}"]),
        ("unused", "", ["recipes", "r", "--set", f"vars{'.x' * 5000}=1"]),
        ("e.yaml", f"command: {DEEP}", ["run", "e.yaml"]),
        ("e.json", f'{{"command": {DEEP}', ["run", "e.json"]),
        ("bakery.toml", f"region = {DEEP}", ["images"]),
    ],
    ids=["--set value", "--set key", "experiment", "JSON experiment", "settings"],
)
def test_deep_nesting_is_bad_input_wherever_it_is_given(project, name, text, arguments):
    project.recipe("r")
    project.write(name, text)
    assert "nested too deeply" in run(*arguments, code=2).stderr


def test_a_deeply_nested_lock_is_called_damaged(project):
    with pytest.raises(BakeryError, match="nested too deeply"):
        lockfile.read(project.write("bakery.lock", DEEP))


@given(st.text(st.sampled_from("os:-[]{},&*!|>'\"#%@` \n\tdebian13<"), max_size=40))
def test_any_text_is_read_or_refused_in_words(text):
    try:
        document = yamlfile.parse(text, "r.yaml")
    except BadInput as error:
        assert error.message.startswith("r.yaml")
        assert error.remedy
    else:
        assert json.dumps(document.data)


@with_project
@given(st.dictionaries(st.sampled_from(["va", "vb", "vc", "vd", "ve"]), awkward, min_size=1, max_size=4), st.randoms())
def test_variables_load_as_written_and_only_their_content_moves_the_fingerprint(project, variables, random):
    def of(pairs):
        project.write("recipes/r.yaml", json.dumps({"os": "debian13", "vars": dict(pairs)}, ensure_ascii=False))
        assert load("r").written.vars == dict(pairs)
        return fingerprint_of("r")

    pairs = list(variables.items())
    assert of(pairs) == of(random.sample(pairs, len(pairs))) != of([*pairs, (pairs[0][0], pairs[0][1] + "x")])
