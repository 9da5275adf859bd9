"""A user's own component: its options, download, order and inheritance, and the mistakes that `check` finds in it."""

import json
import shutil

import pytest

from bakery.catalog import loader
from bakery.core import redact
from bakery.core.errors import BadInput
from bakery.recipe import rule_check, variables
from bakery.recipe.load import load
from tests.in_process import run, run_json
from tests.own_component import ARGUMENT_SPECS, COMPONENT, write_hello

AMI = "base: {ami: ami-0123456789abcdef0}\n"
VERSION = "hello_version: {type: str, required: true}"


def specs(*options):
    """The first option is on line 4."""
    return "argument_specs:\n  main:\n    options:\n" + "".join(f"      {option}\n" for option in options)


def recipe_with(project, components, more=""):
    project.recipe("r", f"os: debian13\ncomponents: {components}\n{more}")
    return load("r")


def variables_of_hello(recipe):
    return {name: value for name, value in variables.describing(recipe).items() if name.startswith("hello_")}


def refusal(project, components):
    with pytest.raises(BadInput) as caught:
        recipe_with(project, components)
    return str(caught.value)


def test_the_role_gets_the_options_with_their_defaults_and_never_the_address(project):
    write_hello(project)
    recipe = recipe_with(project, "{hello: {version: 1.10, url: 'https://example.com/h.tgz?token=abc'}}")
    assert variables_of_hello(recipe) == {"hello_version": "1.10", "hello_greeting": "Hello"}


@pytest.mark.parametrize(
    ("option", "written", "value"),
    [
        ("{}", "1.0", "1.0"),
        ("{type: str}", "true", "true"),
        ("{type: str, choices: [1.0, 1.10]}", "1.10", "1.10"),
        ("{type: str, choices: [1.0, 1.10]}", "1.0", "1.0"),
        ("{type: path}", "/opt/x", "/opt/x"),
        ("{type: int}", "'3'", 3),
        ("{type: int, choices: [1, 2]}", "'2'", 2),
        ("{type: float}", "1.50", 1.5),
        ("{type: bool, required: yes}", "no", False),
        ("{type: list, elements: str}", "[1, a]", ["1", "a"]),
        ("{type: list}", "[1, {a: b}]", [1, {"a": "b"}]),
        ("{type: dict}", "{a: [1]}", {"a": [1]}),
        ("{type: dict, options: {a: {type: int, default: 1}, b: {}, c: {}}}", "{b: x}", {"a": 1, "b": "x"}),
        ("{type: list, elements: dict, options: {a: {type: int}}}", "[{a: '1'}]", [{"a": 1}]),
        ("{type: raw, description: [Two, lines]}", "[1]", [1]),
    ],
)
def test_a_value_gets_its_options_type(project, option, written, value):
    write_hello(project, component="", specs=specs(f"hello_x: {option}"))
    assert variables_of_hello(recipe_with(project, f"{{hello: {{x: {written}}}}}")) == {"hello_x": value}


@pytest.mark.parametrize(
    ("option", "written", "words"),
    [
        ("{required: true}", "{}", "components.hello.x: this key is required"),
        ("{}", "{xx: 1}", "components.hello.xx: unknown key. Did you mean 'x'?"),
        ("{}", "{url: 'https://example.com/x'}", "components.hello.url: unknown key"),
        ("{}", "{x: [a]}", "components.hello.x: expected text"),
        ("{}", "1.0", "components.hello: expected a map"),
        ("{type: int}", "{x: many}", "components.hello.x: expected a whole number"),
        ("{type: int}", "{x: true}", "components.hello.x: expected a number"),
        ("{choices: [a, b]}", "{x: c}", "components.hello.x: Input should be 'a' or 'b'"),
        ("{type: list, choices: [a, b]}", "{x: [c]}", "components.hello.x.0: Input should be 'a' or 'b'"),
        ("{type: list}", "{x: a}", "components.hello.x: expected a list"),
        ("{type: dict, options: {a: {}}}", "{x: {b: 1}}", "components.hello.x.b: unknown key"),
    ],
)
def test_a_wrong_value_is_refused_at_the_recipes_line(project, option, written, words):
    write_hello(project, component="", specs=specs(f"hello_x: {option}"))
    assert f"recipes/r.yaml:2: {words}" in refusal(project, f"{{hello: {written}}}")


@pytest.mark.parametrize("key", ["copy", "json", "options", "definition", "model_config", "url", "requirements"])
def test_an_option_may_have_a_name_that_bakery_uses_elsewhere(project, key):
    write_hello(project, component="", specs=specs(f"hello_{key}: {{}}"))
    assert variables_of_hello(recipe_with(project, f"{{hello: {{{key}: a}}}}")) == {f"hello_{key}": "a"}


def test_a_default_in_the_roles_defaults_counts_with_its_spelling(project):
    write_hello(project)
    project.write("components/hello/defaults/main.yml", "hello_version: 1.10\nhello_greeting: Hi\nhello_other: x")
    assert variables_of_hello(recipe_with(project, "{hello: {}}")) == {"hello_version": "1.10", "hello_greeting": "Hi"}


@pytest.mark.parametrize(
    ("option", "default"),
    [("{required: true}", "'{{ bakery_build }}/x'"), ("{}", "!unsafe '{{ x }}'"), ("{type: dict}", "{enabled: no}")],
)
def test_a_default_that_only_ansible_can_read_is_left_to_the_role(project, option, default):
    write_hello(project, component="", specs=specs(f"hello_x: {option}"))
    project.write("components/hello/defaults/main.yml", f"hello_x: {default}")
    assert variables_of_hello(recipe_with(project, "{hello: {}}")) == {}


def test_variables_that_bakery_gives_may_be_declared_and_are_no_options(project):
    given = ["hello_archive", "bakery_gencode", "cuda_release"]
    declared = specs(VERSION, *(f"{name}: {{required: true}}" for name in given))
    write_hello(project, component=COMPONENT + "requires: [cuda]", specs=declared)
    assert recipe_with(project, "{hello: {version: 1}}").resolved()["components"] == {"hello": {"version": "1"}}


def test_a_role_with_tasks_alone_is_a_component(project):
    write_hello(project, component=None, specs=None)
    assert list(recipe_with(project, "\n  hello:").to_install()) == ["hello"]


def test_a_key_without_a_value_counts_as_absent(project):
    write_hello(project, component="description:\nrequires:\ndownload:", specs=specs("hello_x:"))
    assert variables_of_hello(recipe_with(project, "{hello: {x: 1}}")) == {"hello_x": "1"}


def test_a_hyphen_in_the_name_is_an_underscore_in_the_variables(project):
    write_hello(project, "my-tool")
    recipe = recipe_with(project, "{my-tool: {version: 2}}")
    assert variables.describing(recipe)["my_tool_version"] == "2"
    assert list(recipe.archives()) == ["my-tool"]


@pytest.mark.parametrize("option", ["hello_token: {}", "hello_pin: {no_log: true}"])
def test_a_secret_option_is_masked(project, option):
    write_hello(project, component="", specs=specs(option))
    key = option.partition(":")[0].removeprefix("hello_")
    recipe_with(project, f"{{hello: {{{key}: open-sesame}}}}")
    assert redact.text("it is open-sesame") == "it is [redacted]"


@pytest.mark.parametrize(("option", "value"), [("{no_log: true}", "abc"), ("{type: int, no_log: true}", "12345678")])
def test_a_secret_that_cannot_be_masked_is_refused(project, option, value):
    write_hello(project, component="", specs=specs(f"hello_pin: {option}"))
    assert "r.yaml:2: components.hello.pin is `no_log`" in refusal(project, f"{{hello: {{pin: {value}}}}}")


@pytest.mark.parametrize(
    ("download", "options", "url"),
    [
        ("https://e.example/{version}/{greeting}.tgz", "version: 1.10", "https://e.example/1.10/Hello.tgz"),
        (
            "https://e.example/{os}-{arch}-{machine}-{deb}",
            "version: 1",
            "https://e.example/debian13-arm64-aarch64-arm64",
        ),
        ("https://e.example/v{short_version}", "version: 2.5.0", "https://e.example/v2.5"),
        ("https://e.example/{version}", "version: 'a b?$(id)'", "https://e.example/a%20b%3F%24%28id%29"),
        ("https://e.example/{version}", "version: 1, url: 'https://f.example/x'", "https://f.example/x"),
        ("file:///srv/hello-{version}.tgz", "version: 1", "file:///srv/hello-1.tgz"),
    ],
)
def test_the_downloads_address_is_filled_in(project, download, options, url):
    write_hello(project, component=f"download: {download}")
    assert recipe_with(project, f"{{hello: {{{options}}}}}", "arch: arm64").archives()["hello"].url == url


def test_a_relative_download_lies_in_the_components_folder(project):
    folder = write_hello(project, component="download: file:files/hello-{version}.tgz")
    archive = recipe_with(project, "{hello: {version: 1}}").archives()["hello"]
    assert archive.url == (folder / "files/hello-1.tgz").as_uri()


def test_an_option_that_the_address_needs_must_be_given(project):
    write_hello(project, specs=specs("hello_version: {}"))
    assert "recipes/r.yaml:2: components.hello: give `version`" in refusal(project, "{hello: {}}")


def test_a_known_checksum_is_pinned_without_a_download(project):
    url = "https://example.com/hello-1.tar.gz"
    write_hello(project, component=COMPONENT + f"checksums:\n  {url}: {'a' * 64}")
    recipe_with(project, "{hello: {version: 1}}", AMI)
    run("lock", "r")
    pins = json.loads((project.dir / "bakery.lock").read_text())["recipes"]["r"]
    assert pins == {"archives": {"hello": {"source": url, "sha256": "a" * 64}}}


def test_the_lock_keeps_a_version_in_the_query_and_nothing_else_of_it(project):
    write_hello(project, component="download: https://e.example/get?sig=abc&v={version}")
    recipe_with(project, f"{{hello: {{version: 1, sha256: {'a' * 64}}}}}", AMI)
    assert "-> https://e.example/get?v=1 " in run("lock", "r").stdout


def test_own_components_follow_the_shipped_ones_and_what_they_require(project):
    write_hello(project, "a", "requires: [b]", None)
    write_hello(project, "b", "requires: [cuda]", None)
    write_hello(project, "c", "", None)
    write_hello(project, "early", "order: 1", None)
    recipe = recipe_with(project, "{c: {}, a: {}, old_paths: {}, b: {}, cuda: {version: 13.0}, early: {}}")
    assert list(recipe.to_install()) == ["early", "cuda", "old_paths", "b", "a", "c"]


def test_the_shipped_components_keep_their_order(project):
    order = ["eks", "parallelcluster", "devtools", "nvidia_driver", "gdrcopy", "cuda", "efa_driver", "efa"]
    order += ["nccl", "aws_ofi_nccl", "nccl_tests", "conda", "gin", "docker", "instance_store", "old_paths"]
    without_version = ("devtools", "conda", "gin", "docker", "instance_store", "old_paths")
    written = {name: {} if name in without_version else {"version": "1"} for name in sorted(loader.shipped_folders())}
    assert list(recipe_with(project, json.dumps(written)).to_install()) == order


def test_a_missing_requirement_is_an_error_at_its_line(project):
    write_hello(project, component="\ndescription: x\nrequires: [cuda]", specs=None)
    [finding] = rule_check.findings(recipe_with(project, "{hello: {}}"))
    assert str(finding).startswith("error [requires] components/hello/meta/component.yml:2: hello needs cuda.")


def test_a_parent_can_meet_a_requirement(project):
    write_hello(project, component="requires: [cuda]", specs=None)
    project.recipe("r", "base: {recipe: efa-debian13-base}\ncomponents: {hello: {}}")
    assert rule_check.findings(load("r")) == []


def test_a_cycle_is_named(project):
    write_hello(project, "a", "requires: [b]", None)
    write_hello(project, "b", "requires: [c]", None)
    write_hello(project, "c", "requires: [a]", None)
    cause = "components/a/meta/component.yml:1: `requires` goes in a cycle: a -> b -> c -> a."
    assert cause in refusal(project, "{c: {}, b: {}, a: {}}")


def test_two_components_cannot_share_a_variable(project):
    write_hello(project, "a", "", specs("a_b_c: {default: 1}"))
    write_hello(project, "a_b", "", specs("a_b_c: {default: 1}"))
    assert "a_b and a both have the variable a_b_c" in refusal(project, "{a: {}, a_b: {}}")


def test_extends_set_and_null_reach_an_own_component(project):
    write_hello(project)
    project.recipe("p", "os: debian13\ncomponents: {hello: {version: 1, greeting: Hi}}")
    project.recipe("r", "extends: p\ncomponents: {hello: {greeting: null}}")
    assert variables_of_hello(load("r", ["components.hello.version=1.20"])) == {
        "hello_version": "1.20",
        "hello_greeting": "Hello",
    }
    assert load("r", ["components.hello=null"]).to_install() == {}


def child(project, policy, parents, childs):
    options = specs("hello_version: {default: 1}", "hello_parts: {type: list, elements: str}")
    write_hello(project, component=f"in_a_child: {policy}", specs=options)
    project.recipe("p", f"os: debian13\ncomponents: {{hello: {parents}}}")
    project.recipe("r", f"base: {{recipe: p}}\ncomponents: {{hello: {childs}}}")
    return load("r")


@pytest.mark.parametrize(
    ("policy", "childs", "installed", "held"),
    [
        ("fixed", "{parts: [a]}", None, ("a",)),
        ("replace", "{parts: [a]}", None, ("a",)),
        ("replace", "{parts: [b]}", ("b",), ("b",)),
        ("extend", "{}", None, ("a",)),
        ("extend", "{parts: [a, b]}", ("b",), ("a", "b")),
        ("repeat", "{parts: [a]}", ("a",), ("a",)),
    ],
)
def test_what_a_child_installs_follows_the_components_policy(project, policy, childs, installed, held):
    recipe = child(project, policy, "{parts: [a]}", childs)
    own = recipe.to_install().get("hello")
    assert (own.option("parts") if own else None) == installed
    assert recipe.components.present()["hello"].option("parts") == held


@pytest.mark.parametrize("policy", ["fixed", "extend"])
def test_a_child_may_not_change_the_version(project, policy):
    with pytest.raises(
        BadInput, match=r"this changes hello, which the parent p installed\. These options differ: \w+\."
    ):
        child(project, policy, "{}", "{version: 2}")


def test_a_component_hides_the_shipped_one_of_its_name_and_keeps_its_place(project):
    folder = write_hello(project, "cuda")
    recipe = recipe_with(project, "{docker: {}, cuda: {version: '13.0', greeting: Hi}}")
    assert list(recipe.to_install()) == ["cuda", "docker"]
    assert recipe.to_install()["cuda"].definition.role == folder


def test_rules_see_the_version_of_a_component_that_hides_a_shipped_one(project):
    write_hello(project, "cuda")
    assert "cuda-glibc" in [
        finding.rule for finding in rule_check.findings(recipe_with(project, "{cuda: {version: 12.9}}"))
    ]


def test_a_plain_role_of_a_shipped_name_hides_nothing_and_check_says_so(project):
    write_hello(project, "docker", component=None)
    assert recipe_with(project, "{docker: {}}").to_install()["docker"].definition.shipped
    assert "components/docker has no meta/component.yml" in run("check", "r").stdout


@pytest.mark.parametrize("name", loader.shipped_folders())
def test_a_users_copy_of_a_shipped_component_loads_as_the_original(project, name):
    folder = loader.shipped_folders()[name]
    original = loader.load(folder)
    copy = loader.load(shutil.copytree(folder, project.dir / "components" / name))
    assert copy.definition.meta == original.definition.meta
    assert copy.model_json_schema() == original.model_json_schema()


def test_a_components_own_rule_fires_and_can_be_waived(project):
    write_hello(project, component=COMPONENT + "rules: [{name: hello-age, min_version: 2}]")
    [finding] = rule_check.findings(recipe_with(project, "{hello: {version: 1.9}}"))
    assert str(finding).startswith("error [hello-age] hello 1.9 is too old.")
    [waived] = rule_check.findings(load("r", ["waive=[hello-age]"]))
    assert waived.severity == "waived"


META = "meta/component.yml"
SPECS = "meta/argument_specs.yml"
MISTAKES = {
    "bad YAML": (META, "description: x\nrequires: [cuda\nscope: host", 3, "expected ','"),
    "a tab": (META, "requires:\n\t- cuda", 2, "tabs"),
    "no map": (META, "- x", 1, "expected a map"),
    "unknown key": (META, "description: x\nrequire: [cuda]", 2, "Did you mean 'requires'?"),
    "wrong type": (META, "description: x\nrequires: cuda", 2, "expected a list"),
    "unknown scope": (META, "scope: kernel", 1, "'userspace' or 'host'"),
    "unknown requirement": (META, "requires:\n  - cuda\n  - ncl", 3, "Did you mean 'nccl'?"),
    "requires itself": (META, "description: x\nrequires: [hello]", 2, "cycle: hello -> hello"),
    "unknown placeholder": (META, "description: x\ndownload: https://e.example/{verison}", 2, "mean 'version'?"),
    "prefixed placeholder": (META, "download: https://e.example/{hello_version}", 1, "mean 'version'?"),
    "Jinja placeholder": (META, "download: https://e.example/{{ version }}", 1, "single braces"),
    "shell placeholder": (META, "download: https://e.example/${version}", 1, "no $ before it"),
    "capability with a dot": (
        META,
        "rules:\n  - {name: x, min_version: 2, from_capability: 9.0}",
        2,
        "without its dot",
    ),
    "lone brace": (META, "download: https://e.example/{version", 1, "no partner"),
    "http": (META, "download: http://e.example/x", 1, "not an https:// or file:// URL"),
    "short checksum": (META, "checksums:\n  https://e.example/x: abc", 2, "64 hex digits"),
    "format of no option": (META, "formats: {versions: version}", 1, "Did you mean 'version'?"),
    "unknown format": (META, "formats: {version: number}", 1, "no format 'number'"),
    "another's logic": (META, "logic: Cuda", 1, "no class 'Cuda' for hello"),
    "no prefix": (SPECS, specs(VERSION, "greeting: {}"), 5, "Rename it to hello_greeting"),
    "unknown type": (SPECS, specs("hello_version: {type: string}"), 4, "Did you mean 'str'?"),
    "unknown key of an option": (SPECS, specs("hello_version: {requried: true}"), 4, "Did you mean 'required'?"),
    "default of another type": (SPECS, specs(VERSION, "hello_n: {type: int, default: x}"), 5, "valid integer"),
    "default outside the choices": (SPECS, specs(VERSION, "hello_n: {choices: [a], default: b}"), 5, "be 'a'"),
    "choice of another type": (SPECS, specs(VERSION, "hello_n: {type: int, choices: [a]}"), 5, "valid integer"),
    "an option named url": (SPECS, specs(VERSION, "hello_url: {}"), 5, "takes `url` already"),
    "no top key": (SPECS, "main:\n  options: {}", 1, "argument_specs"),
    "no main": (SPECS, "argument_specs:\n  hello: {}", 1, "has no `main`"),
    "wrong default": ("defaults/main.yml", "a: 1\nhello_greeting: [x]", 2, "does not suit the option"),
    "defaults are no map": ("defaults/main.yml", "- x", 1, "expected a map"),
    "bad YAML in tasks": ("tasks/main.yml", "- name: x\n  copy: {a: b\n- name: y", 3, "expected ','"),
    "tasks are no list": ("tasks/main.yml", "name: x", 1, "list of tasks"),
}


@pytest.mark.parametrize(("path", "text", "line", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_check_gives_the_file_line_and_cause_of_a_mistake(project, path, text, line, cause):
    write_hello(project)
    project.write(f"components/hello/{path}", text)
    project.recipe("r", "os: debian13\ncomponents: {hello: {version: 1}}")
    report = run("check", "r", code=2).stdout
    assert f"components/hello/{path}:{line}: " in report
    assert cause in report


@pytest.mark.parametrize(
    ("path", "text", "missing"),
    [
        ("component.yml", COMPONENT, "meta/component.yml"),
        ("meta/argument_spec.yml", ARGUMENT_SPECS, "meta/argument_specs.yml"),
        ("meta/main.yml", ARGUMENT_SPECS, "meta/argument_specs.yml"),
    ],
)
def test_a_misplaced_file_is_named_with_its_right_place(project, path, text, missing):
    (write_hello(project) / missing).unlink()
    project.write(f"components/hello/{path}", text)
    error = refusal(project, "{hello: {version: 1}}")
    assert error.startswith(f"components/hello/{path}:")
    assert error.endswith(f"to components/hello/{missing}.")


def test_a_version_in_curly_quotes_is_refused(project):
    write_hello(project)
    assert "curly quotes" in refusal(project, "{hello: {version: \u201c1.0\u201d}}")


def test_a_finding_from_the_components_releases_cites_that_line(project):
    write_hello(project, component=COMPONENT + "releases: {oldest: 2}")
    [finding] = rule_check.findings(recipe_with(project, "{hello: {version: 1}}"))
    assert finding.source == "components/hello/meta/component.yml:3"


def test_a_secret_cannot_be_part_of_the_address(project):
    write_hello(project, component="download: https://e.example/{token}", specs=specs("hello_token: {}"))
    assert "{token} is secret" in refusal(project, "{hello: {}}")


def test_a_component_without_tasks_is_refused(project):
    write_hello(project, tasks=None)
    assert "components/hello/tasks/main.yml is missing" in refusal(project, "{hello: {}}")


@pytest.mark.parametrize("name", ["cleanup", "kernel", "nvlsm", "bakery-tools", "1st", "a.b"])
def test_a_name_that_is_taken_or_cannot_start_a_variable_is_refused(project, name):
    write_hello(project, name, "", None)
    assert "Rename the folder" in refusal(project, f"{{{name}: {{}}}}")


def test_a_misspelt_component_gets_the_users_own_as_a_suggestion(project):
    write_hello(project)
    assert "r.yaml:2: components.helo: unknown key. Did you mean 'hello'?" in refusal(project, "{helo: {}}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_with_a_byte_order_mark_and_crlf_read_as_the_clean_ones(project, encoding):
    folder = write_hello(project)
    clean = recipe_with(project, "{hello: {version: 1}}")
    for path in folder.rglob("*.yml"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert load("r").resolved() == clean.resolved()
    assert load("r").archives() == clean.archives()


def test_a_broken_component_that_no_recipe_uses_is_only_a_warning(project):
    write_hello(project, component="scope: kernel")
    project.recipe("r")
    rule_check.require([load("r")])
    assert "warning [component] components/hello/meta/component.yml:1" in run("check", "r").stdout


def test_check_all_refuses_a_broken_component_that_no_recipe_uses(project):
    write_hello(project, component="scope: kernel")
    project.recipe("r")
    assert [row["recipe"] for row in run_json("check", "--all", code=2)] == ["r", "components/hello"]


def test_an_edit_reaches_a_process_that_has_loaded_the_component(project):
    write_hello(project)
    recipe_with(project, "{hello: {version: 1}}")
    write_hello(project, specs=ARGUMENT_SPECS.replace("default: Hello", "default: Howdy"))
    assert variables_of_hello(load("r"))["hello_greeting"] == "Howdy"


def test_another_folder_does_not_have_the_component(project, monkeypatch):
    write_hello(project)
    recipe = recipe_with(project, "{hello: {version: 1}}")
    monkeypatch.chdir(project.home)
    with pytest.raises(BadInput, match=r"components\.hello: unknown key"):
        load(str(recipe.path))
