"""The BuildSpec as an image's record keeps it."""

import json

import pytest

from bakery.bake import fingerprint, spec_record
from bakery.checks import load as load_checks
from bakery.core import frozen, secret_hints
from bakery.recipe.lock.lockfile import ArchivePin, Pins
from bakery.registry.record import Record
from tests.unit.build_specs import step_of

KEY = "images/r/1/spec.json"
SECRET = "planted-in-the-spec"


@pytest.fixture(autouse=True)
def recipe(project):
    project.write("recipes/data/app.conf", "port = 80\n")
    project.recipe("r", "os: debian13\ncomponents: {devtools: {}}\nfiles: {./data: /opt/data}", shell="echo héllo")


def stored(scripted, step):
    record = Record(scripted.cloud)
    spec_record.store(record, "r", "1", step.spec)
    return spec_record.load(record, "r", "1")


def upload(document, name):
    return next(file for file in document.spec.uploads[0].files if file.name == name)


def test_a_spec_without_secrets_reads_back_whole(scripted):
    step = step_of(sets=["vars.a={y: 1, x: [2]}"])
    document = stored(scripted, step)
    assert document.spec == step.spec
    assert fingerprint.of(document.spec) == document.fingerprint == step.fingerprint


def test_its_checks_can_be_loaded_again(scripted):
    step = step_of()
    assert load_checks.from_sources(stored(scripted, step).spec.checks) == load_checks.from_sources(step.spec.checks)


def test_it_holds_no_path_of_this_machine(scripted, project):
    archive = project.write("tests.tar.gz", "local")
    stored(scripted, step_of(sets=[f"components.nccl_tests={{version: 2.19.6, url: '{archive.as_uri()}'}}"]))
    text = scripted.objects[KEY].decode()
    assert str(project.dir) not in text
    assert '"source"' not in text


@pytest.mark.parametrize("content", [b"x" * (frozen.LARGEST_IN_MEMORY + 1), b"\xff\xfe", b"a\0b"], ids=len)
def test_big_and_binary_files_are_kept_by_digest(scripted, project, content):
    (project.dir / "recipes/data/blob").write_bytes(content)
    step = step_of()
    document = stored(scripted, step)
    assert upload(document, "blob").content is None
    assert fingerprint.of(document.spec) == step.fingerprint


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data/app.conf", f"db_password = {SECRET}"),
        ("data/app.conf", f"url = https://ada:{SECRET}@example.com"),
        ("data/app.yml", f"api_token:\n  {SECRET}"),
        ("data/deploy", f"-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}"),
        ("data/run.sh", f"PGPASSWORD={SECRET} psql"),
        ("data/run.sh", f"MYSQL_PWD={SECRET} mysql"),
        ("data/run.sh", f"tool --password {SECRET}"),
        ("data/run.sh", f"curl -u ada:{SECRET} example.com"),
        ("data/run.sh", f"curl -H 'Authorization: Bearer {SECRET}' example.com"),
        ("data/app.yml", f"clientSecret: {SECRET}"),
        ("data/app.yml", f"password: $6${SECRET}"),
        ("data/app.json", f'{{"apiToken": "{SECRET}"}}'),
        ("data/settings.xml", f"<password>{SECRET}</password>"),
        ("data/npm.conf", f"//example.com/:_authToken={SECRET}"),
        ("data/apt.conf", f"machine example.com login ada password {SECRET}"),
        ("roles/r/tasks/more.yml", f"- command: enrol {SECRET}\n  no_log: true"),
        ("data/hub_token", SECRET),
        ("data/.netrc", f"machine example.com login ada password {SECRET}"),
        ("roles/r/defaults/main.yml", f"db_password: {SECRET}"),
        ("roles/r/checks/login.sh", f"API_TOKEN={SECRET}"),
    ],
)
def test_no_secret_in_a_file_is_kept(scripted, project, name, text):
    project.write(f"recipes/{name}", text)
    stored(scripted, step_of())
    assert SECRET not in scripted.objects[KEY].decode()


@pytest.mark.parametrize(
    "command",
    [
        'echo "deploy:{}" | sudo chpasswd',
        "echo {} | docker login --password-stdin",
        "docker login registry.example.com \\\n  -u ada -p {}",
        "mysql -uroot -p{} app",
        "redis-cli -h cache -a '{}' ping",
        "wandb login --relogin {}",
        "pro attach {}",
        "echo {} >/etc/app/token",
        "subscription-manager register --activationkey {}",
    ],
)
def test_a_value_that_a_command_takes_as_a_secret_is_one_unless_it_is_a_variable(command):
    assert secret_hints.may_hold_secret(command.format("Hunter2xyz") + "\n")
    assert not secret_hints.may_hold_secret(command.format("$FROM_ELSEWHERE") + "\n")


@pytest.mark.parametrize(
    "text",
    [
        "ada:$6$salt$" + "x" * 20,
        "eyJ" + "x" * 20 + ".eyJ" + "x" * 20,
        "Client('sk-" + "x" * 30 + "')",
        "curl https://hooks.example.com/services/T0/B0/" + "x" * 24,
    ],
)
def test_a_secret_is_known_by_its_shape(text):
    assert secret_hints.may_hold_secret(text)


@pytest.mark.parametrize(
    "text",
    [
        "pip install tokenizers datasets",
        "export TOKENIZERS_PARALLELISM=false",
        "apt-get install xauth jq",
        "PasswordAuthentication no\nPort 22",
        "- authorized_key: {user: ada}",
        "proxy_pass http://app;",
        "mkdir -p /opt/app  # bypass the cache",
    ],
)
def test_what_only_sounds_like_a_secret_is_none(text):
    assert not secret_hints.may_hold_secret(text)


def test_a_file_that_others_may_not_read_is_kept_by_digest(scripted, project):
    project.write("recipes/data/app.conf", SECRET).chmod(0o600)
    assert upload(stored(scripted, step_of()), "app.conf").content is None


def test_a_secret_variable_is_masked_and_a_file_with_its_value_is_kept_by_digest(scripted, project):
    project.write("recipes/data/app.conf", f"login with {SECRET}-var\n")
    document = stored(scripted, step_of(sets=[f"vars.hub_token={SECRET}-var"]))
    assert SECRET not in scripted.objects[KEY].decode()
    assert upload(document, "app.conf").content is None


def test_a_file_that_only_refers_to_a_secret_is_kept(scripted, project):
    text = 'password = "{{ db_password }}"\nTOKEN=$HUB_TOKEN\n'
    project.write("recipes/data/app.conf", text)
    assert upload(stored(scripted, step_of()), "app.conf").content == text.encode()


def test_a_downloads_address_is_kept_without_its_query(scripted):
    sets = [f"components.nccl_tests={{version: 2.19.6, url: 'https://example.com/a.tgz?sig={SECRET}'}}"]
    pins = Pins(archives={"nccl_tests": ArchivePin(source="https://example.com/a.tgz", sha256="1" * 64)})
    document = stored(scripted, step_of(sets=sets, pins=pins))
    assert document.spec.downloads["nccl_tests"].url == "https://example.com/a.tgz"
    assert SECRET not in scripted.objects[KEY].decode()


def test_keys_of_a_later_release_are_passed_over(scripted):
    step = step_of()
    stored(scripted, step)
    document = json.loads(scripted.objects[KEY])
    document["spec"]["scripts"] = []
    document["spec"]["roles"][0]["files"][0]["owner"] = "root"
    scripted.objects[KEY] = json.dumps(document).encode()
    assert spec_record.load(Record(scripted.cloud), "r", "1").spec == step.spec


def test_an_image_of_an_earlier_release_has_none(scripted):
    assert spec_record.load(Record(scripted.cloud), "r", "1") is None
