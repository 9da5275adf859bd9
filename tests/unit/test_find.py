"""`bakery find PACKAGE`."""

from collections import Counter

import pytest

from bakery.aws import tags
from bakery.aws.originals import Original
from tests.scripted import Refused, instance, refuse, reservations
from tests.unit import documents
from tests.unit.fake_registry import EUROPE, HOME, WEST, version

ENV = "/opt/conda/envs/train"
VENV = "/opt/app/venv"


def system(name, its_version, source=None, source_version=None, arch="amd64"):
    sources = {"source": source or name, "source_version": source_version or its_version}
    return {"name": name, "version": its_version, "arch": arch, **sources}


def conda(name, its_version):
    return {"name": name, "version": its_version, "build": "0", "channel": "conda-forge", "subdir": "linux-64"}


def python(name, its_version, **owner):
    return {"name": name, "version": its_version, **owner}


def holding(urllib3="1.26.18"):
    """The keys of a manifest with a whole inventory."""
    packages = {
        "system": [
            system("libssl3", "3.0.14-1~deb12u2", "openssl"),
            system("libc6", "2.36-9", "glibc"),
            system("libc6", "2.36-9", "glibc", arch="i386"),
            system("libdevmapper1.02.1", "2:1.02.185-2", "lvm2", "2.03.16-2"),
            system("python3-yaml", "6.0-3", "pyyaml"),
        ],
        "conda": {ENV: [conda("openssl", "3.5.0"), conda("pytorch", "2.5.1"), conda("typing_extensions", "4.12.2")]},
        "pip": {ENV: [python("urllib3", "2.2.3")]},
        "python": {
            ENV: [
                python("urllib3", "2.2.3"),
                python("torch", "2.5.1", conda_package="pytorch"),
                python("typing_extensions", "4.12.2", conda_package="typing_extensions"),
            ],
            VENV: [python("urllib3", urllib3)],
            "/usr/lib/python3/dist-packages": [python("PyYAML", "6.0", system_package="python3-yaml")],
        },
    }
    return {"packages": packages}


@pytest.fixture
def web(registry):
    return registry.add(1, manifest=holding())


@pytest.fixture
def launch(registry):
    """Gives a function that puts an instance of an AMI into a region."""
    launched = {HOME: [], WEST: [], EUROPE: []}
    registry.DescribeInstances = lambda region, **_: reservations(*launched[region])

    def add(instance_id, ami_id, state="running", marks=None, region=HOME):
        launched[region].append(instance(instance_id, state, marks) | {"ImageId": ami_id})

    return add


def places(registry, *arguments):
    return [(row["package"], row["installed"], row["where"]) for row in registry.json("find", *arguments)]


def publish(registry, number):
    return registry.json("publish", f"web:{version(number)}", "--to-region", WEST)["regions"][WEST]


def deny(registry, operation, where=HOME):
    def refuse_there(region, _):
        if region == where:
            raise Refused("AccessDenied")

    registry.before[operation] = refuse_there


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("urllib3", [("urllib3", "2.2.3", ENV), ("urllib3", "1.26.18", VENV)]),
        ("urllib3<2", [("urllib3", "1.26.18", VENV)]),
        ("openssl", [("libssl3", "3.0.14-1~deb12u2", "system"), ("openssl", "3.5.0", ENV)]),
        ("OpenSSL<3.0.15", [("libssl3", "3.0.14-1~deb12u2", "system")]),
        ("libssl*", [("libssl3", "3.0.14-1~deb12u2", "system")]),
        ("glibc", [("libc6", "2.36-9", "system")]),
        ("lvm2==2.03.16", [("libdevmapper1.02.1", "2:1.02.185-2", "system")]),
        ("lvm2<2", []),
        ("Typing.Extensions", [("typing_extensions", "4.12.2", ENV)]),
        ("torch", [("torch", "2.5.1", ENV)]),
        ("pyyaml", [("python3-yaml", "6.0-3", "system"), ("PyYAML", "6.0", "/usr/lib/python3/dist-packages")]),
    ],
)
def test_each_place_that_has_the_package_gets_one_row(registry, web, query, expected):
    assert places(registry, query) == expected


def test_downloads_and_components_are_found_unless_the_bake_left_them_out(registry):
    components = {"nvidia_driver": {"version": "570.86.15"}, "nccl": {"version": "2.27.5-1"}, "gdrcopy": {}}
    lock = {"archives": {"nvidia_driver": {"source": "https://example.com/driver.run", "sha256": documents.SHA256}}}
    registry.add(1, manifest={"components": components, "lock": lock, "left_out": ["gdrcopy"]})
    assert places(registry, "nvidia_driver<570.124") == [("nvidia-driver", "570.86.15", "component nvidia_driver")]
    assert places(registry, "nccl==2.27.5") == [("nccl", "2.27.5-1", "component nccl")]
    assert places(registry, "gdrcopy") == []


@pytest.mark.parametrize(("os", "compared"), [("amzn2023", [True]), ("debian13", []), ("not-in-the-catalog", [False])])
def test_system_packages_are_compared_by_the_rules_of_the_images_own_system(registry, os, compared):
    # For rpm a number is after a letter. For dpkg, the end of a part is before one.
    registry.add(1, manifest={"os": os, "packages": {"system": [system("a", "1.a-1")], "conda": {}, "pip": {}}})
    assert [row["compared"] for row in registry.json("find", "a<1.1")] == compared


def test_a_version_that_cannot_be_compared_is_listed_and_marked(registry, caplog):
    registry.add(1, manifest=holding(urllib3="patched-by-us"))
    [row] = registry.json("find", "urllib3<2")
    assert (row["installed"], row["compared"]) == ("patched-by-us", False)
    assert "cannot be compared" in caplog.text
    assert "patched-by-us (cannot be compared)" in registry.run("find", "urllib3<2").out


def test_a_row_has_the_images_channels_and_its_instances(registry, web, launch):
    registry.add(2, manifest=holding())
    registry.parameters[HOME] |= {"/bakery/web/stable": web, "/bakery/web/latest": web}
    launch("i-1", web)
    launch("i-2", web, "pending")
    launch("i-3", web, "stopped")
    launch("i-4", "ami-0ddba11")
    used, unused = registry.json("find", "urllib3", "<2")
    assert (used["recipe"], used["version"], used["channels"]) == ("web", version(1), ["latest", "stable"])
    states = {each["id"]: each["state"] for each in used["instances"]}
    assert states == {"i-1": "running", "i-2": "running", "i-3": "stopped"}
    assert (used["running"], unused["running"], unused["instances"], unused["channels"]) == (True, False, [], [])
    assert registry.run("find", "urllib3<2").out.splitlines() == [
        "RECIPE  VERSION     CHANNELS       INSTANCES             PACKAGE  INSTALLED  WHERE",
        "web     20260101.1  latest,stable  2 running, 1 stopped  urllib3  1.26.18    /opt/app/venv",
        "web     20260101.2  -              -                     urllib3  1.26.18    /opt/app/venv",
        "",
        "Found in 2 of 2 images searched in us-east-1.",
    ]


def test_a_swapped_instance_counts_for_the_image_that_it_runs_and_for_the_one_that_waits(registry, web, launch):
    newer = registry.add(2, manifest=holding())
    launch("i-1", newer, marks=Original("vol-1", web, f"web-{version(1)}", "admin", "never").as_tag)
    launch("i-2", newer, marks={tags.SWAPPING: web})
    rows = registry.json("find", "glibc")
    assert [[(each["id"], each["state"]) for each in row["instances"]] for row in rows] == [
        [("i-1", "swapped out"), ("i-2", "running")],
        [("i-1", "running"), ("i-2", "running")],
    ]


def test_deprecated_and_disabled_images_count(registry):
    registry.add(1, manifest=holding(), DeprecationTime="2026-01-02T00:00:00Z")
    registry.add(2, manifest=holding(), State="disabled")
    assert [row["state"] for row in registry.json("find", "glibc")] == ["deprecated", "disabled"]


@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_removed_image_is_searched_only_while_an_instance_has_it(registry, web, launch, has_ledger):
    unused = registry.add(2, manifest=holding())
    if has_ledger:
        registry.store("recipes/web/ledger.json", documents.ledger(channels={"latest": [documents.move(ami_id=web)]}))
    del registry.amis[HOME][web], registry.amis[HOME][unused]
    launch("i-1", web)
    [row] = registry.json("find", "glibc")
    assert (row["version"], row["state"], row["amis"], row["running"]) == (version(1), "removed", {}, True)
    assert f"{version(1)} (removed)" in registry.run("find", "glibc").out


@pytest.mark.parametrize("asked_in", [HOME, WEST])
def test_copies_and_their_instances_and_channels_belong_to_the_images_row(registry, web, launch, asked_in):
    copy = publish(registry, 1)
    registry.parameters[WEST]["/bakery/web/stable"] = copy
    launch("i-1", copy, region=WEST)
    [row] = registry.json("find", "glibc", "--region", asked_in)
    assert (row["home"], row["amis"], row["channels"]) == (HOME, {HOME: web, WEST: copy}, ["stable"])
    assert row["instances"] == [{"id": "i-1", "region": WEST, "state": "running"}]


def test_an_instance_of_a_removed_copy_is_found_in_its_region(registry, web, launch):
    launch("i-1", publish(registry, 1), region=WEST)
    registry.amis.clear()
    [row] = registry.json("find", "glibc")
    assert (row["state"], row["running"]) == ("removed", True)


def test_a_nodes_tag_names_an_image_whose_ami_the_record_has_forgotten(registry, web, launch, caplog):
    launch("i-1", "ami-0ddba11", marks={tags.IMAGE: f"web-{version(1)}"})
    launch("i-2", "ami-0ddba12", marks={tags.IMAGE: f"other-{version(1)}"})
    [row] = registry.json("find", "glibc", code=3)
    assert [each["id"] for each in row["instances"]] == ["i-1"]
    assert f"Not searched: other-{version(1)}. i-2 in {HOME}" in caplog.text


def test_a_region_that_cannot_be_read_leaves_the_use_of_an_image_unknown(registry, web, caplog):
    publish(registry, 1)
    deny(registry, "DescribeImages", WEST)
    [row] = registry.json("find", "glibc", code=3)
    assert row["running"] is None
    assert f"instances in {WEST} are unknown" in caplog.text
    assert f"searched in {HOME}. This answer is incomplete" in registry.run("find", "glibc", code=3).out


@pytest.mark.parametrize(
    ("operation", "lack"),
    [
        ("DescribeInstances", f"The instances in {HOME} are unknown"),
        ("GetParametersByPath", f"The channels in {HOME} are unknown"),
        ("GetParameter", "Copies of web in other regions may be missing"),
        ("ListObjectsV2", "that instances still run may be missing"),
    ],
)
def test_a_missing_permission_keeps_the_rows_and_says_what_they_lack(registry, web, caplog, operation, lack):
    deny(registry, operation)
    printed = registry.run("find", "glibc", code=3).out
    assert "libc6 (source glibc)" in printed
    assert "This answer is incomplete" in printed
    assert lack in caplog.text
    assert f"AWS refused {operation}" in caplog.text


def test_manifests_that_are_missing_or_damaged_are_named_and_the_rest_is_searched(registry, web, caplog):
    for number in (2, 3):
        registry.add(number)
    registry.delete(f"images/web/{version(2)}/manifest.json")
    registry.scripted.objects[f"images/web/{version(3)}/manifest.json"] = b"{"
    assert [row["version"] for row in registry.json("find", "glibc", code=3)] == [version(1)]
    missing, damaged = caplog.messages
    assert f"Not searched: web-{version(2)}." in missing and "has no manifest" in missing
    assert f"Not searched: web-{version(3)}." in damaged and "is damaged" in damaged


def test_an_unreadable_record_is_one_warning_and_never_reads_as_nothing_found(registry, caplog):
    for number in range(1, 9):
        registry.add(number, manifest=holding())
    registry.scripted.answers["GetObject"] = refuse("AccessDenied")
    assert "This answer is incomplete" in registry.run("find", "glibc", code=3).out
    [warning] = [message for message in caplog.messages if "Not searched" in message]
    assert f"web-{version(5)} and 3 more" in warning


def test_partial_inventories_get_one_warning_and_qualify_the_answer(registry, web, caplog):
    for number in (2, 3):
        registry.add(number)
    assert "inventory of 2 of them is partial" in registry.run("find", "log4j").out
    [warning] = caplog.messages
    assert f"web-{version(2)}, web-{version(3)} is partial" in warning
    assert [row["partial"] for row in registry.json("find", "apt")] == [True, True]


def test_files_that_a_bake_could_not_read_qualify_the_answer(registry, caplog):
    manifest = holding()
    manifest["packages"]["unreadable"] = {f"{VENV}/log4j.dist-info": "it has no METADATA"}
    registry.add(1, manifest=manifest)
    assert "inventory of 1 of them is partial" in registry.run("find", "log4j").out
    assert f"web-{version(1)} may lack packages" in caplog.text


def test_a_copy_inside_another_package_has_a_row_with_its_folder(registry):
    manifest = holding()
    manifest["packages"]["python"][VENV].append(python("urllib3", "1.26.18", folder="ray/_vendor"))
    registry.add(1, manifest=manifest)
    assert [row["folder"] for row in registry.json("find", "urllib3<2")] == [None, "ray/_vendor"]
    assert f"{VENV} (ray/_vendor)" in registry.run("find", "urllib3<2").out


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ("urlib3", "Similar names: urllib3."),
        ("libssl", "libssl3"),
        ("urllib3-1.26.18", "Similar names: urllib3."),
        ("urllib3<1", "Outside the range: 1.26.18, 2.2.3."),
    ],
)
def test_with_no_match_it_says_what_the_images_have_instead(registry, web, query, hint):
    printed = registry.run("find", query).out
    assert printed.startswith(f"Not found in the 1 image searched in {HOME}.\n")
    assert hint in printed


@pytest.mark.parametrize("name", ["log4j", "urlib3"])
def test_a_name_that_no_image_lists_gets_a_word_on_what_is_not_searched(registry, web, name):
    assert "Those of other languages" in registry.run("find", name).out


def test_a_region_without_images_is_said_to_have_none(registry, caplog):
    assert registry.json("find", "glibc") == []
    assert f"no image to search in {HOME}" in caplog.text


def test_one_recipe_can_be_searched_and_a_misspelt_one_is_refused(registry, web):
    registry.add(1, "train", manifest=holding())
    assert [row["recipe"] for row in registry.json("find", "glibc", "--recipe", "train")] == ["train"]
    assert "Did you mean 'train'?" in registry.run("find", "glibc", "--recipe", "trian", code=2).err


def test_a_bad_range_is_refused_before_any_call(registry):
    assert "is no range" in registry.run("find", "urllib3<<<2", code=2).err
    assert registry.scripted.calls == []


def test_text_from_an_image_cannot_fake_a_row(registry):
    registry.add(1, manifest=holding(urllib3="1\nweb \x1b[2J"))
    assert r"1\nweb \x1b[2J" in registry.run("find", "urllib3").out


def test_it_only_reads_and_each_further_image_costs_one_read(registry, launch):
    launch("i-1", "ami-0ddba11")
    calls = {}
    for count in (50, 500):
        for number in range(registry.images_added, count):
            registry.add(number, manifest=holding())
        registry.scripted.calls.clear()
        assert len(registry.json("find", "urllib3<2")) == count
        calls[count] = Counter(operation for operation, _ in registry.scripted.calls)
    assert calls[500] - calls[50] == {"GetObject": 450}
    assert calls[50].total() <= 50 + 10
    assert all(operation.startswith(("Get", "List", "Describe")) for operation in calls[500])
