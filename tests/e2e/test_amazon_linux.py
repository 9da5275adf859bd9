"""The roles' scripts against the real rpm and dnf, in the cases that the shipped recipes do not reach."""

import base64
import io
import json
import shlex
import tarfile

import pytest

from bakery.core import assets
from tests.standins.system import bases

pytestmark = pytest.mark.slow
toolbox = bases.toolbox

PACKAGES = "sudo /var/tmp/bakery/bin/packages"
# The two scripts of the role `kernel`.
PREPARE = """cd /var/tmp/bakery && for script in install-headers.sh hold.sh; do
sudo bakery_bin=$PWD/bin bakery_packager=dnf kernel_release=$(bin/image-kernel) bash kernel/$script || exit; done"""


@pytest.fixture(scope="module")
def instance(cloud, toolbox):
    """An AL2023 instance with the scripts where a bake puts them."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for helper in (assets.ROLES / "prepare/files/bin").iterdir():
            tar.add(helper, f"bin/{helper.stem}")
        tar.add(assets.ROLES / "kernel/files", "kernel")
        tar.add(assets.ROLES / "cleanup/files", "cleanup")
    image = {"ami_id": bases.disguised(cloud, toolbox, "amzn2023")["ami"], "ssh_user": "ec2-user"}
    with cloud.instance(image) as ssh:
        encoded = base64.b64encode(archive.getvalue()).decode()
        ssh(f"mkdir /var/tmp/bakery && cd /var/tmp/bakery && echo {encoded} | base64 -d | tar -xz && chmod +x bin/*")
        ssh("echo dnf >/var/tmp/bakery/packager")
        yield ssh


@pytest.fixture
def fresh(instance):
    """Gives a function that makes the instance a new AMI with a kernel of the given series."""

    def with_kernel(series="6.12"):
        instance(f"sudo /opt/standin/repository.py amzn2023 {series}")
        return instance

    return with_kernel


def installed(ssh, *patterns):
    listing = ssh(r"rpm -qa --qf '%{NAME}-%{VERSION}-%{RELEASE}\n' " + " ".join(f"'{p}'" for p in patterns))
    return {line.removesuffix(".amzn2023") for line in listing.splitlines()}


def test_the_repository_gives_gcc_the_wrong_headers_which_then_block_the_right_ones(fresh):
    ssh = fresh()
    ssh("sudo dnf install -y gcc")
    assert installed(ssh, "*-headers") == {"kernel6.18-headers-6.18.1-1"}
    assert "conflicts with" in ssh("sudo dnf install -y kernel6.12-headers 2>&1", code=1)


@pytest.mark.parametrize(
    ("series", "prefix", "version"),
    [
        ("6.1", "kernel", "6.1.1"),
        ("6.12", "kernel6.12", "6.12.1"),
        ("6.18", "kernel6.18", "6.18.1"),
        ("early-6.12", "kernel", "6.12.1"),
    ],
)
def test_each_kernel_gets_the_headers_of_its_own_build_and_keeps_them_through_an_upgrade(
    fresh, series, prefix, version
):
    ssh = fresh(series)
    ssh("sudo dnf install -y gcc")  # as a parent image may have
    ssh(PREPARE)
    ssh("sudo dnf upgrade -y")
    assert installed(ssh, "*-headers", "*-devel") == {f"{prefix}-headers-{version}-1", f"{prefix}-devel-{version}-1"}
    assert ssh("ls /lib/modules | wc -l") == "1"


def test_an_image_that_builds_no_module_gets_its_kernels_headers_with_gcc(fresh):
    ssh = fresh()
    ssh(f"{PACKAGES} install tmux")
    assert installed(ssh, "*-headers") == set()
    ssh(f"{PACKAGES} install gcc-c++")
    assert installed(ssh, "*-headers") == {"kernel6.12-headers-6.12.1-1"}


def test_a_users_package_that_needs_other_headers_is_not_erased(fresh):
    ssh = fresh()
    ssh(f"{PACKAGES} install gcc grpc-devel")
    ssh(PREPARE)
    assert installed(ssh, "*-headers", "grpc-devel") == {"kernel-headers-6.1.1-1", "grpc-devel-1-1"}


def test_a_kernel_that_was_installed_without_its_module_index_is_prepared(fresh):
    ssh = fresh()
    ssh("sudo rm /lib/modules/*/modules.dep*")
    ssh(PREPARE)
    assert "ib_uverbs.ko" in ssh("/sbin/modinfo -k $(ls /lib/modules) -F filename ib_uverbs")


def test_a_package_file_is_installed(fresh):
    ssh = fresh()
    ssh(f"{PACKAGES} install /opt/standin/repository/*/tmux-*.rpm")
    assert installed(ssh, "tmux") == {"tmux-1-1"}


def test_the_inventory_has_source_rpms_epochs_locks_and_the_owners_of_python_packages(fresh):
    ssh = fresh()
    ssh(PREPARE)
    info = "/usr/lib/python3.9/site-packages/six-1.15.0.dist-info"
    spec = f"""Name: six\nEpoch: 2\nVersion: 1.15.0\nRelease: 5\nSummary: -\nLicense: -\n%description
%package -n python3-six\nSummary: -\nAutoReqProv: no\n%description -n python3-six
%install\nmkdir -p %{{buildroot}}{info}\n(echo Name: six; echo Version: 1.15.0) >%{{buildroot}}{info}/METADATA
%files -n python3-six\n{info}\n"""
    ssh(f"echo {shlex.quote(spec)} >six.spec && rpmbuild -bb six.spec && sudo rpm -i rpmbuild/RPMS/*/python3-six-*.rpm")
    ssh("""cd /var/tmp/bakery && echo {} >manifest.json && sudo python3 cleanup/left_out.py left_out.json &&
        sudo python3 cleanup/environments.py . dnf && sudo python3 cleanup/inventory.py . manifest.json dnf""")
    packages = json.loads(ssh("cat /var/tmp/bakery/manifest.json"))["packages"]
    system = {package["name"]: package for package in packages["system"]}
    assert (system["python3-six"]["source"], system["python3-six"]["source_version"]) == ("six", "2:1.15.0-5")
    assert (system["kernel6.12"]["source"], system["kernel6.12"]["source_version"]) == ("stubs", "1-1")
    assert system["kernel6.12"]["held"]
    assert not system["python3-six"]["held"]
    six = {"name": "six", "version": "1.15.0", "system_package": "python3-six"}
    assert packages["python"]["/usr/lib/python3.9/site-packages"] == [six]


def test_on_amazon_linux_2_the_systems_scripts_keep_their_python_and_users_get_condas(cloud, toolbox):
    base = bases.disguised(cloud, toolbox, "amzn2")
    cloud.recipe("snakes", f"os: amzn2\nbase: {{ami: {base['ami']}}}\ncomponents: {{conda: {{}}}}")
    script = r"#!/usr/bin/env python\nimport sys; print(sys.prefix)\n"
    spec = r"Name: tool\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nAutoReq: no\n%description\n"
    spec += r"%install\ninstall -D /usr/bin/mine %{buildroot}/usr/bin/theirs\n%files\n/usr/bin/theirs\n"
    with cloud.instance(cloud.build("snakes")) as ssh:
        ssh(f"printf %b '{script}' | sudo install /dev/stdin /usr/bin/mine; printf %b '{spec}' >tool.spec")
        ssh("rpmbuild -bb tool.spec && sudo rpm -i rpmbuild/RPMS/*/tool-*.rpm")
        as_a_service = "PATH=/usr/local/bin:/usr/bin"
        assert ssh(f"{as_a_service} amazon-linux-extras") == "Amazon Linux Extras"
        assert ssh(f"{as_a_service} theirs") == "/usr"
        assert ssh(f"{as_a_service} mine") == "/opt/conda"
        assert ssh("echo 'import sys; print(sys.prefix)' | python") == "/opt/conda"
        assert " from /opt/conda/" in ssh("pip --version")
        assert ssh("head -c 4 /opt/conda/bin/python | tail -c 3") == "ELF"
        ssh("sudo rm /usr/local/etc/amazon-linux-extras.conf")
        assert "No module named" in ssh(f"{as_a_service} amazon-linux-extras 2>&1", code=1)
    packages = cloud.json("show", "snakes")["packages"]
    assert {package["source"] for package in packages["system"]} == {"stubs"}
    assert "conda" in [package["name"] for package in packages["python"]["/opt/conda"]]
