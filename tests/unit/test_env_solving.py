"""What the real solvers lock, from a channel and an index that are folders of tiny packages."""

import json
import platform
import tarfile
import textwrap
import threading
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from bakery.bake import builder_inputs
from bakery.core import frozen, settings
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe.load import load
from bakery.recipe.lock import logins, solve
from bakery.recipe.lock.lockfile import EnvironmentPin, Pins
from bakery.recipe.lock.packages import CondaPackage, pip_name_and_version
from bakery.recipe.lock.pinning import Pinner
from bakery.recipe.lock.requirements import PipSpecs, Reader
from tests import packages
from tests.packages import write_sdist, write_wheel
from tests.unit.build_specs import step_of

# This machine's Python, so that trial builds download none.
PYTHON = platform.python_version()
CHANNEL = {
    f"linux-64/python-{PYTHON}-0": [],
    "linux-64/python-3.6.15-0": [],
    "noarch/pip-25.0-0": ["python", "tools"],
    "noarch/pip-20.2-0": ["python"],
    "noarch/tools-84-0": ["python"],
    "noarch/tools-81-0": ["python"],
    "noarch/tools-70-0": ["python"],
    "noarch/strict-1-0": ["python", "tools >=84"],
    "linux-64/pytorch-2.1-0": ["python"],
}
OLD_GLIBC, NEW_GLIBC = "py3-none-manylinux_2_17_x86_64", "py3-none-manylinux_2_28_x86_64"


@dataclass
class Team:
    """A project whose env takes everything from folders."""

    project: object
    wheels: Path

    def recipe(self, pip, conda=(), system="debian13"):
        self.project.write("recipes/needs.txt", "--no-index\n--find-links wheels\n" + textwrap.dedent(pip))
        specs = conda if any(spec.startswith("python=") for spec in conda) else [*conda, f"python={PYTHON}"]
        listed = "".join(f"- {spec}\n" for spec in specs)
        self.project.write("recipes/e.yml", f"channels: [./channel, nodefaults]\ndependencies:\n{listed}")
        env = {"file": "e.yml", "requirements": "needs.txt"}
        self.project.recipe("r", json.dumps({"os": system, "components": {"conda": {"envs": {"e": env}}}}))
        return load("r")

    def solve(self, pip, conda=(), system="debian13"):
        recipe = self.recipe(pip, conda, system)
        return solve.solve(recipe.environments()["envs/e"], recipe.target, None, self.project.home / "cache")


@pytest.fixture
def team(project):
    packages.write_channel(project.dir / "recipes/channel", CHANNEL)
    (project.dir / "recipes/wheels").mkdir()
    return Team(project, project.dir / "recipes/wheels")


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/private"):
            super().do_GET()
            return
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="ours"')
        self.end_headers()


@pytest.fixture
def server(tmp_path):
    """The address of the folder `served`. What is under /private needs a login."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def from_pip(solution):
    """Each pip package as NAME-VERSION."""
    files = [pip_name_and_version(pin)[1].rpartition("/")[2].removesuffix(".tar.gz") for pin in solution.pip]
    return ["-".join(file.split("-")[:2]) for file in files]


def from_conda(solution, name):
    return next(package.version for package in map(CondaPackage.parse, solution.conda) if package.name == name)


def test_a_constraint_limits_a_package_and_installs_none(team):
    for name, version in (("a", "1"), ("a", "2"), ("b", "1")):
        write_wheel(team.wheels, name, version)
    team.project.write("recipes/limits.txt", "a<2\nb==1")
    assert from_pip(team.solve("-c limits.txt\na")) == ["a-1"]


@pytest.mark.parametrize(
    ("option", "file"), [("--pre", "a-3rc1-py3"), ("--prefer-binary", "a-1-py3"), ("--no-binary a\na==1", "a-1.tar.gz")]
)
def test_pips_options_choose_as_they_would_for_pip(team, option, file):
    for version in ("1", "3rc1"):
        write_wheel(team.wheels, "a", version)
    for version in ("1", "2"):
        write_sdist(team.wheels, "a", version)
    [pin] = team.solve(f"{option}\na").pip
    assert f"wheels/{file}" in pin


def test_an_export_gives_just_its_builds(team):
    solution = team.solve("", ["tools=70=0", "./channel::pip==25.0=0", f"python={PYTHON}=0"])
    assert [from_conda(solution, name) for name in ("tools", "pip", "python")] == ["70", "25.0", PYTHON]


def test_condas_unnamed_package_moves_rather_than_pips_going_back(team):
    write_wheel(team.wheels, "trainer", "1")
    write_wheel(team.wheels, "trainer", "2", ["tools<83"])
    write_wheel(team.wheels, "tools", "82")
    solution = team.solve("trainer")
    assert (from_pip(solution), from_conda(solution, "tools"), solution.remarks) == (["trainer-2"], "81", [])


@pytest.mark.parametrize(
    ("conda", "locked", "tools", "remarks"),
    [
        ([], "plots-2", "81", []),
        (["tools=84"], "plots-1", "84", ["Locked plots 1 (not 2), since conda has tools 84, as `tools=84`"]),
    ],
)
def test_a_package_that_is_chosen_after_condas_is_not_held_back_in_silence(team, conda, locked, tools, remarks):
    write_wheel(team.wheels, "trainer", "1", ["tools", "viewer"])
    write_wheel(team.wheels, "viewer", "1", ["plots"])
    write_wheel(team.wheels, "plots", "1")
    write_wheel(team.wheels, "plots", "2", ["tools<83"])
    write_wheel(team.wheels, "tools", "81")
    solution = team.solve("trainer", conda)
    assert (from_pip(solution)[0], from_conda(solution, "tools")) == (locked, tools)
    assert [remark.partition(" in recipes")[0] for remark in solution.remarks] == remarks


def test_packages_at_odds_over_one_of_condas_hold_back_no_third(team):
    write_wheel(team.wheels, "trainer", "1", ["tools>=80", "viewer"])
    write_wheel(team.wheels, "viewer", "1", ["plots", "tables"])
    for name, need in (("plots", "tools<83"), ("tables", "tools<80")):
        write_wheel(team.wheels, name, "1")
        write_wheel(team.wheels, name, "2", [need])
    for version in ("70", "81"):
        write_wheel(team.wheels, "tools", version)
    assert from_pip(team.solve("trainer"))[:2] == ["plots-2", "tables-1"]


def test_pips_copy_replaces_condas_only_if_the_channel_lacks_that_version(team):
    write_wheel(team.wheels, "tools", "75")
    solution = team.solve("tools==75")
    assert (from_pip(solution), from_conda(solution, "tools")) == (["tools-75"], "84")
    assert solution.remarks == ["pip's tools 75 replaces conda's 84, since the channels lack it."]


@pytest.mark.parametrize(
    ("conda", "why"),
    [("tools=84", "`tools=84` in recipes/e.yml:3 asks"), ("strict", "its strict 1 needs `tools >=84`")],
)
def test_a_conflict_with_conda_names_both_sides(team, conda, why):
    write_wheel(team.wheels, "tools", "81")
    with pytest.raises(BadInput, match=f"conda has tools 84, as {why}.\nrecipes/needs.txt:3: tools==81"):
        team.solve("tools==81", [conda])


def test_condas_pytorch_is_pips_torch_and_what_it_holds_back_is_said(team):
    write_wheel(team.wheels, "torch", "2.1", ["nvidia-cublas"])
    write_wheel(team.wheels, "torch", "2.9")
    write_wheel(team.wheels, "vision", "1", ["torch==2.1"])
    write_wheel(team.wheels, "vision", "2", ["torch==2.9"])
    solution = team.solve("vision", ["pytorch=2.1"])
    assert from_pip(solution) == ["vision-1"]
    assert solution.remarks == [
        "Locked vision 1 (not 2), since conda has pytorch 2.1, as `pytorch=2.1` in recipes/e.yml:3 asks."
    ]


def test_an_extra_of_condas_package_is_installed(team):
    write_wheel(team.wheels, "tools", "84", ["web; extra == 'http'"], extra="http")
    write_wheel(team.wheels, "web", "1")
    write_wheel(team.wheels, "data", "1", ["tools[http]"])
    assert from_pip(team.solve("data")) == ["data-1", "tools-84", "web-1"]


@pytest.mark.parametrize(("runs", "compiled"), [(None, ()), ("gcc", ("parser",))])
def test_a_dependency_that_has_only_sources_holds_nothing_back(team, runs, compiled):
    write_wheel(team.wheels, "hydra", "0.11")
    write_wheel(team.wheels, "hydra", "1.3", ["parser"])
    write_sdist(team.wheels, "parser", "4", runs=runs)
    solution = team.solve("hydra")
    assert (from_pip(solution), solution.compiled) == (["hydra-1.3", "parser-4"], compiled)


def test_only_a_release_that_needs_a_compiler_gives_way_to_an_older_wheel(team):
    for name, runs in (("native", "gcc"), ("pure", None)):
        write_wheel(team.wheels, name, "1")
        write_sdist(team.wheels, name, "2", runs=runs)
    solution = team.solve("native\npure")
    assert (from_pip(solution), solution.compiled) == (["native-1", "pure-2"], ())
    assert solution.remarks == [
        "Locked native 1 (not 2), since native 2 has no wheel for the image, and needs a compiler."
    ]


def test_a_download_that_fails_in_a_trial_build_moves_nothing_back(team, server):
    write_wheel(team.wheels, "a", "1")
    write_sdist(team.wheels, "a", "2", requires=[f"helper @ {server}/helper-1-py3-none-any.whl"])
    with pytest.raises(BakeryError, match="Cannot download what the trial build of a 2 needs"):
        team.solve("a")


def test_a_release_for_a_newer_glibc_gives_way_with_or_without_sources(team):
    for name in ("arrays", "tensors"):
        write_wheel(team.wheels, name, "1", tag=OLD_GLIBC)
        write_wheel(team.wheels, name, "2", tag=NEW_GLIBC)
    write_sdist(team.wheels, "arrays", "2")
    solution = team.solve("arrays\ntensors", system="amzn2")
    assert from_pip(solution) == ["arrays-1", "tensors-1"]
    assert [remark.partition(",")[0] for remark in solution.remarks] == [
        "Locked arrays 1 (not 2)",
        "Locked tensors 1 (not 2)",
    ]
    assert all("newer glibc" in remark for remark in solution.remarks)


def test_a_pinned_release_gets_a_wheel_that_the_glibc_runs_or_is_refused(team):
    for name, tag in (("frames", "py3-none-manylinux_2_24_x86_64"), ("arrays", NEW_GLIBC)):
        write_wheel(team.wheels, name, "2", tag=tag)
        write_sdist(team.wheels, name, "2", runs="gcc")
    assert "manylinux_2_24" in team.solve("frames==2", system="amzn2").pip[0]
    with pytest.raises(BadInput, match=r"needs.txt:3: arrays 2 has no wheel for Python .* with glibc 2\.26"):
        team.solve("arrays==2", system="amzn2")


@pytest.mark.parametrize("build", [{"imports": "torch"}, {"requires": ["torch"]}])
def test_a_package_that_builds_against_torch_is_refused_with_the_ways_out(team, build):
    write_wheel(team.wheels, "torch", "2.9")
    write_wheel(team.wheels, "attention", "0.1")
    write_sdist(team.wheels, "attention", "2", **build)
    with pytest.raises(BadInput, match=r"needs.txt:4: attention 2 .* builds against torch.*\nName a wheel"):
        team.solve("torch\nattention")


def test_a_refused_dependency_is_traced_to_the_package_that_needs_it(team):
    write_wheel(team.wheels, "engine", "1", ["attention"])
    write_sdist(team.wheels, "attention", "2", imports="torch")
    with pytest.raises(BadInput, match=r"attention 2 .* builds against torch.* It is a dependency of engine\."):
        team.solve("engine")


def test_a_setup_that_fails_while_solving_is_not_sent_to_an_option_that_cannot_help(team):
    texts = packages.sources("a", "1.0", runs="absent-config")
    del texts["PKG-INFO"]
    packages.write_archive(
        team.wheels / "a-1.0.tar.gz", {f"a-1.0/{name}": text for name, text in texts.items()}, "w:gz"
    )
    write_wheel(team.wheels, "b", "1", ["a"])
    with pytest.raises(BadInput, match=r"fails before it tells its dependencies. It is a dependency of b\.") as refusal:
        team.solve("b")
    assert "--no-binary" not in refusal.value.remedy
    assert "No such file or directory: 'absent-config'" in refusal.value.details
    assert 'File "' not in refusal.value.details


def test_a_wheel_for_another_torch_gets_a_warning(team):
    wheel = write_wheel(team.wheels, "attention", "2+cu12torch2.8", ["torch"])
    [remark] = team.solve(f"wheels/{wheel.name}", ["pytorch"]).remarks
    assert "is for torch 2.8, and may not load with 2.1" in remark


def test_a_build_that_needs_more_than_gcc_is_refused_unless_the_user_vouches_for_the_image(team):
    write_sdist(team.wheels, "database", runs="pytest")  # this machine has it, and no image does
    with pytest.raises(BadInput, match=r"(?s)a trial build of it failed.*`--no-binary database`"):
        team.solve("database")
    assert team.solve("--no-binary database\ndatabase").compiled == ("database",)


def test_a_packages_build_sees_no_credential_or_secret(team, tmp_path, monkeypatch):
    hidden = ("AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "BAKERY_SECRETS", "UV_PUBLISH_TOKEN", "OUR_DATABASE")
    for name in (*hidden, "no_proxy"):
        monkeypatch.setenv(name, "{}")
    seen = tmp_path / "seen"
    write_sdist(team.wheels, "a", imports=f"os; print(*os.environ, file=open({str(seen)!r}, 'a'))")
    team.solve("a")
    builds = [set(line.split()) for line in seen.read_text().splitlines()]
    assert builds
    assert all(names & {*hidden, "no_proxy"} == {"no_proxy"} for names in builds)


def test_a_build_cannot_count_on_git_which_the_builder_gets_for_checkouts_alone(team):
    write_sdist(team.wheels, "a", runs="git")
    with pytest.raises(BadInput, match=r"(?s)a trial build of it failed.*No such file or directory: 'git'"):
        team.solve("a")


def test_a_build_cannot_count_on_a_folder_that_the_builder_lacks(team):
    write_wheel(team.wheels, "helper")
    write_sdist(team.wheels, "a", requires=["helper"])
    with pytest.raises(BadInput, match=r"(?s)a trial build of it failed.*helper was not found"):
        team.solve("a")


def test_a_channel_on_a_server_is_searched_in_its_turn_or_by_name(project, tmp_path, server):
    packages.write_channel(project.dir / "recipes/first", {"noarch/a-1-0": [], "noarch/b-1-0": []})
    packages.write_channel(tmp_path / "served/ours", {f"noarch/{name}-2-0": [] for name in "abc"})
    project.recipe("r", "os: debian13\ncomponents: {conda: {envs: {e: {file: e.yml}}}}")

    def solved(channel):
        text = f"channels: [./first, '{channel}', nodefaults]\ndependencies: [a, '{channel}::b', c]"
        project.write("recipes/e.yml", text)
        recipe = load("r")
        return solve.solve(recipe.environments()["envs/e"], recipe.target, None, tmp_path / "cache").conda

    assert [CondaPackage.parse(line).url for line in solved(f"{server}/ours")] == [
        f"file://{project.dir}/recipes/first/noarch/a-1-0.tar.bz2",
        f"{server}/ours/noarch/b-2-0.tar.bz2",
        f"{server}/ours/noarch/c-2-0.tar.bz2",
    ]


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("tools", r"Or remove \S+ and \S+: the env can be solved from file:recipes/channel alone"),
        ("x", "cannot be solved"),
    ],
)
def test_a_channel_that_cannot_be_read_is_named_with_whether_the_env_needs_it(team, server, spec, advice):
    channels = f"- {server}/gone\n- {server}/gone-too\n- ./channel\n- nodefaults"
    team.recipe("")
    team.project.write("recipes/e.yml", f"channels:\n{channels}\ndependencies: [{spec}, python]")
    recipe = load("r")
    said = rf"(?s)e.yml:(2: .* {server}/gone|3: .* {server}/gone-too)\.\n.*{advice}"
    with pytest.raises(BakeryError, match=said):
        solve.solve(recipe.environments()["envs/e"], recipe.target, None, team.project.home / "cache")


def test_a_login_that_the_builder_lacks_gets_a_remark(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine index.invalid login me password FAKE01")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    reader = Reader(PipSpecs(), Path.read_text)
    for number, host in enumerate(["index.invalid", "me:${TOKEN}@index.invalid", "open.invalid"]):
        reader.add_line(f"--extra-index-url https://{host}/simple", f"line {number}", None)
    pins = [f"a @ git+{server}/{name}@{'0' * 40}" for name in ("private", "gone")]
    index, checkout = logins.of_this_machine(reader.specs, pins, {"TOKEN": "FAKE02"})
    assert index.startswith("line 0: your .netrc has a login for index.invalid")
    assert checkout.startswith(f"{server}/private needs a login")


@pytest.mark.parametrize(
    ("pip", "conda", "said"),
    [
        ("a", ["pip=20.2"], "e.yml:3: pip 20.2 is too old"),
        ("a", ["python=3.6"], "e.yml:3: bakery cannot solve pip packages for Python 3.6.15"),
        ("a", ["tools=1"], "recipes/e.yml:3: tools=1\n"),
        ("a", ["ray[default]"], r"e.yml:3: ray\[default\]: this is not a conda spec"),
        ("a", ["tools=84=other_0"], "(?s)e.yml:3: tools=84=other_0\n.*conda env export --from-history"),
        ("git+file:///absent@main", [], "(?s)needs.txt:3: git.*Git operation failed.*Check the addresses"),
        ("a\nabsent", [], "recipes/needs.txt:4: absent\n"),
        ("a==1.0 --hash=sha256:00", [], "No file of a 1.0 that suits the image has a --hash"),
        ("--index-url http://index.invalid/simple\na", [], "needs.txt:3: .*\n.*--trusted-host index.invalid"),
    ],
)
def test_what_would_not_install_is_refused_with_its_place(team, pip, conda, said):
    write_wheel(team.wheels, "a")
    with pytest.raises(BadInput, match=said):
        team.solve(pip, conda)


def test_the_builder_gets_the_pinned_commit_and_the_files_of_this_machine(team, tmp_path):
    commit = packages.commit(tmp_path / "repository", packages.sources("thing", "1.0"))
    wheel = write_wheel(team.wheels, "a")
    solution = team.solve(f"--require-hashes\na\n-e git+file://{tmp_path}/repository@main#egg=thing")
    assert solution.pip[0].startswith(f"a @ file:recipes/wheels/{wheel.name} --hash=sha256:")
    assert solution.pip[1] == f"thing @ git+file://{tmp_path}/repository@{commit}"
    assert "needs.txt:5: -e is dropped" in solution.remarks[0]

    pin = EnvironmentPin(request="", conda=solution.conda, pip=solution.pip)
    spec = step_of(pins=Pins(environments={"envs/e": pin})).spec
    with frozen.big_files() as big_files:
        big_files.hold(spec.files())
        builder_inputs.write(tmp_path / "inputs.tar", spec, big_files, "{}")
    with tarfile.open(tmp_path / "inputs.tar") as inputs:
        lists = "".join(
            inputs.extractfile(f"bakery/packages/envs/e.{kind}").read().decode()
            for kind in ("conda", "pip", "checkouts")
        )
        named = [word.partition("file:///var/tmp/")[2] for word in lists.split() if "file:" in word]
        assert len(named) == len(solution.conda) + 2
        assert {name.replace("@", "#").partition("#")[0] for name in named} <= set(inputs.getnames())
    assert "--require-hashes" not in lists


def test_a_local_package_that_has_changed_since_the_lock_is_refused(team):
    write_wheel(team.wheels, "a")
    solution = team.solve("a")
    recipe = load("r")
    wanted = recipe.environments()["envs/e"]
    pin = EnvironmentPin(request=solve.request(recipe, "envs/e", wanted), conda=solution.conda, pip=solution.pip)
    pinner = Pinner(settings.load(), None)
    assert pinner._environment(recipe, "envs/e", wanted, pin) == pin
    write_wheel(team.wheels, "a", needs=["b"])
    with pytest.raises(BadInput, match=r"a-1\.0-py3-none-any\.whl has changed since it was pinned"):
        pinner._environment(recipe, "envs/e", wanted, pin)
