"""`upgrade` in real bakes, with the real apt and dnf on archives of made-up packages."""

import json

import pytest

from tests import standins
from tests.e2e import test_container
from tests.standins.system import bases

pytestmark = pytest.mark.slow
toolbox = bases.toolbox
kitchen = test_container.kitchen

STANDINS = {str(standins.HERE / "system"): "/opt/standin"}
HELPERS = "/var/tmp/bakery/bin"


def bake(cloud, name, code=0, **keys):
    """What the build said on the terminal, and its image if it has one."""
    cloud.write(f"recipes/{name}.yaml", json.dumps(keys))
    done = cloud.run("--json", "build", name, code=code)
    return " ".join(done.stderr.split()), None if code else json.loads(done.stdout)[-1]


def versions(cloud, image, names):
    installed = cloud.json("show", f"{image['recipe']}:{image['version']}")["packages"]["system"]
    return {each["name"]: each["version"].partition("-")[0] for each in installed if each["name"] in names.split()}


@pytest.fixture(scope="module")
def outdated(cloud):
    bake(cloud, "outdated", os="debian13", files=STANDINS, scripts=[{"run": "/opt/standin/deb_updates.py"}])
    return {"recipe": "outdated"}


DEBS = "fixed both plain libnew held linux-image-made-up nvidia-driver wants-driver"
STAYING = dict.fromkeys(("held", "linux-image-made-up", "nvidia-driver", "wants-driver"), "1")


def test_apt_takes_the_fixes_and_leaves_the_rest_as_it_was(cloud, outdated):
    state = "{ apt-mark showhold; apt-mark showauto both; find /etc/apt -type f | sort | xargs sha256sum; }"
    said, image = bake(cloud, "fixes", base=outdated, upgrade="security", scripts=[{"run": f"{state} >/etc/before"}])

    assert versions(cloud, image, DEBS) == STAYING | {"fixed": "2", "both": "2", "libnew": "2", "plain": "1"}
    assert "2 upgraded, 4 kept back" in said and "Could not upgrade wants-driver" in said
    log = cloud.run("show", "fixes", "--log").stdout
    assert "upgraded fixed 1 -> 2" in log and "kept back held from 2: it is held" in log
    with cloud.instance(image) as ssh:
        assert ssh(state) == ssh("cat /etc/before")
        assert ssh("cat /etc/fixed.conf /etc/fixed.restart").split() == ["mine", "101"]
        ssh("test ! -e /usr/sbin/policy-rc.d")


def test_apt_takes_all_but_what_a_role_has_just_held(cloud, outdated):
    cloud.recipe("everything", "base: {recipe: outdated}\nupgrade: all", shell="apt-mark hold fixed")
    image = cloud.build("everything")
    assert versions(cloud, image, DEBS) == STAYING | {"fixed": "1", "both": "3", "plain": "3"}


def test_an_update_that_appears_during_the_bake_is_taken(cloud, outdated):
    scripts = [{"run": f"{HELPERS}/packages refresh"}, {"run": "/opt/standin/deb_updates.py later"}]
    _, image = bake(cloud, "later", base=outdated, upgrade="all", scripts=scripts)
    assert versions(cloud, image, "plain") == {"plain": "4"}


def test_security_without_a_security_archive_fails_the_bake(cloud, outdated):
    scripts = [{"run": "rm /etc/apt/sources.list.d/fixes.sources"}]
    said, _ = bake(cloud, "blind", code=1, base=outdated, upgrade="security", scripts=scripts)
    assert "None of apt's sources is a security archive" in said


def test_a_bake_that_failed_in_the_upgrade_goes_on_from_there(cloud, outdated):
    keys = {"base": outdated, "upgrade": "security", "scripts": [{"run": "rm /etc/apt/sources.list.d/fixes.sources"}]}
    cloud.write("recipes/resumed.yaml", json.dumps(keys))
    cloud.run("build", "resumed", "--keep-builder", code=1)
    done = cloud.run("--json", "build", "resumed", "--resume", "--set", "upgrade=all")
    assert "from the upgrade" in done.stderr and "Security fixes may be missing" in done.stderr
    assert versions(cloud, json.loads(done.stdout)[-1], "fixed plain") == {"fixed": "1", "plain": "3"}


def test_a_driver_that_moves_behind_apts_back_fails_the_bake(cloud, outdated):
    hook = 'DPkg::Post-Invoke {"dpkg -i /opt/standin/mirror/pool/nvidia-driver_2.deb";};'
    scripts = [{"run": f"echo '{hook}' >/etc/apt/apt.conf.d/99hook"}]
    said, _ = bake(cloud, "moved", code=1, base=outdated, upgrade="security", scripts=scripts)
    assert "upgraded nvidia-driver 1 -> 2, though it belongs to the kernel, the GPU stack" in said


def test_a_container_takes_debians_own_fixes_and_made_up_ones(kitchen):
    kitchen.recipe(kitchen.name, "os: debian13\nupgrade: security")
    keys = {"base": {"recipe": kitchen.name}, "files": STANDINS, "upgrade": "security"}
    kitchen.write(
        f"recipes/{kitchen.child}.yaml", json.dumps(keys | {"scripts": [{"run": "/opt/standin/deb_updates.py"}]})
    )
    said = kitchen.run("container", kitchen.child).stderr
    assert said.count(" kept back") == 2 and "2 upgraded, 4 kept back" in said


@pytest.fixture(scope="module", params=["amzn2023", "amzn2"])
def amazon(request, cloud, toolbox):
    """A recipe's keys for an Amazon Linux that has updates."""
    with cloud.instance(toolbox) as ssh:
        bases.disguise(ssh, request.param)
        ssh(f"sudo /opt/standin/rpm_updates.py {request.param}")
        base = {"ami": bases.image_of(cloud, ssh, f"outdated-{request.param}")}
    return {"os": request.param, "base": base, "scripts": [{"run": f"{HELPERS}/packages hold held"}]}


RPMS = "fixed plain libnew content held nvidia-driver wants-driver wants-kernel"
STAYING_RPMS = dict.fromkeys(("held", "nvidia-driver", "wants-driver", "wants-kernel"), "1")


@pytest.mark.parametrize(("level", "plain"), [("security", "1"), ("all", "2")])
def test_amazon_linux_takes_its_updates_and_later_installs_still_fit(cloud, amazon, level, plain):
    name = f"{amazon['os']}-{level}"
    said, image = bake(cloud, name, **amazon, upgrade=level)

    assert versions(cloud, image, RPMS) == STAYING_RPMS | {"fixed": "2", "libnew": "2", "content": "2", "plain": plain}
    assert versions(cloud, image, "openssl-libs openssh") == {"openssl-libs": "2", "openssh": "2"}
    assert "5 kept back" in said and "Could not upgrade wants-driver, wants-kernel" in said
    assert "kept back held from 2-1" in cloud.run("show", name, "--log").stdout
    kernel, program = ("kernel6.12", "dnf") if amazon["os"] == "amzn2023" else ("kernel", "yum")
    with cloud.instance(image) as ssh:
        assert ssh(f"rpm -q --qf '%{{RELEASE}} ' {kernel}") == f"1.{amazon['os']}"
        ssh(f"sudo {program} install -y fixed-devel {kernel}-devel-6.12.1-1.{amazon['os']}")
        assert ssh("rpm -q --qf '%{VERSION} ' fixed fixed-devel") == "2 2"
        assert ssh("cat /etc/dnf/plugins/versionlock.list /etc/yum/pluginconf.d/*.list | grep -c '^[0-9a-z]'") == "1"


def test_security_without_advisories_fails_the_bake(cloud, amazon):
    script = "modifyrepo_c --remove updateinfo /opt/standin/releases/latest/repodata"
    said, _ = bake(
        cloud, f"{amazon['os']}-blind", code=1, **amazon | {"scripts": [{"run": script}]}, upgrade="security"
    )
    assert "No repository has a security advisory" in said


@pytest.mark.parametrize("amazon", ["amzn2023"], indirect=True)
def test_a_release_that_the_image_names_is_kept_with_a_warning(cloud, amazon):
    scripts = [{"run": "echo 2023.1.20990101 >/etc/dnf/vars/releasever"}]
    said, image = bake(cloud, "locked", **amazon | {"scripts": scripts}, upgrade="all")
    assert "/etc/dnf/vars/releasever names a release, so no later fix is taken" in said
    assert versions(cloud, image, "fixed system-release") == {"fixed": "1", "system-release": "2023.1.20990101"}
