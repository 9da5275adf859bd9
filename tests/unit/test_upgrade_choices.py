"""What the role recipe_upgrade takes and keeps back. The real apt plans on a system of made-up packages."""

import importlib
import re
import subprocess
from types import SimpleNamespace

import pytest

from bakery.core import assets
from bakery.recipe import upgrade
from tests.standins.system import apt_archive
from tests.standins.system.apt_archive import control


@pytest.fixture
def upgrader(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(assets.ROLES / "recipe_upgrade/files")
    names = ("apt", "apt_offers", "protection", "report", "system")
    modules = SimpleNamespace(**{name: importlib.import_module(f"upgrader.{name}") for name in names})
    monkeypatch.setattr(modules.protection, "EFA_LIST", tmp_path / "efa_installed_packages")
    monkeypatch.setattr(modules.protection, "NODEADM", tmp_path / "nodeadm")
    return modules


class System:
    def __init__(self, upgrader, top, installed, suites):
        self.top = top
        release = ("ubuntu", "noble") if "noble" in "".join(suites) else ("debian", "trixie")
        self.apt = upgrader.apt.Apt(top / "bakery/bin", *release)
        self.protection_of = upgrader.protection.of
        for folder in ("etc/apt/preferences.d", "etc/apt/sources.list.d", "var/lib/dpkg", "var/lib/apt/lists/partial"):
            (top / folder).mkdir(parents=True)
        (top / "var/lib/dpkg/status").write_text(
            "".join(f"{each}Status: install ok installed\n\n" for each in installed)
        )
        for suite, controls in suites.items():
            apt_archive.publish(top / "mirror", suite, controls)
        first, *others = suites
        (top / "etc/apt/sources.list").write_text(apt_archive.as_lines(top / "mirror", [first]))
        if others:
            (top / "etc/apt/sources.list.d/a.sources").write_text(apt_archive.as_a_stanza(top / "mirror", others))
        # The real helper reads this machine's /etc/apt, and waits for any apt-get that runs on it.
        self.apt.helpers.mkdir(parents=True)
        (self.apt.helpers / "packages").write_text("#!/bin/sh\nexec apt-get update -qq --error-on=any\n")
        (self.apt.helpers / "packages").chmod(0o755)
        self.refresh()

    def refresh(self, level="security"):
        return self.apt.refresh(level, None)

    def takes(self, level, holds=()):
        with self.apt.planned(level, self.protection_of(self.apt.installed(), holds, ())) as command:
            plan = subprocess.check_output([*command, "--simulate"], text=True) if command else ""
        return dict(re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", plan, re.MULTILINE))

    def reasons(self, level):
        return {each.name: each.reason for each in self.apt.kept_back(level)}


@pytest.fixture
def system(upgrader, tmp_path, monkeypatch):
    top = tmp_path / "root"
    settings = {"Dir": top, "Dir::State::status": top / "var/lib/dpkg/status", "APT::Sandbox::User": "root"}
    (tmp_path / "apt.conf").write_text("".join(f'{name} "{value}";\n' for name, value in settings.items()))
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("DPKG_ADMINDIR", str(top / "var/lib/dpkg"))
    monkeypatch.setenv("LC_ALL", "C")
    return lambda installed, suites: System(upgrader, top, installed, suites)


def each_at(version, names):
    return [control(name, version) for name in names.split()]


def test_security_takes_the_fix_and_not_the_newer_update(system):
    made = system(
        [*each_at(1, "fixed both plain old"), control("ahead", 3)],
        {
            "noble": each_at(2, "old"),
            "noble-updates": each_at(3, "both plain"),
            "noble-security": each_at(2, "fixed both ahead"),
        },
    )
    assert made.apt.has_fixes_to_read()
    assert made.takes("security") == {"fixed": "2", "both": "2"}
    assert made.takes("all") == {"fixed": "2", "both": "3", "plain": "3", "old": "2"}


def test_on_debian_a_point_release_counts_and_no_other_suite_does(system):
    made = system(
        each_at(1, "moved plain ported unstable"),
        {
            "trixie-security": each_at(2, "moved"),
            "trixie": each_at(3, "moved"),
            "trixie-updates": each_at(4, "moved plain"),
            "trixie-backports": each_at(5, "ported"),
            "sid": each_at(6, "unstable"),
        },
    )
    assert made.takes("security") == {"moved": "3"}
    assert "ported" not in made.takes("all")


def test_a_point_release_alone_is_no_source_of_fixes(system):
    assert not system(each_at(1, "a"), {"trixie": each_at(2, "a")}).apt.has_fixes_to_read()


def test_a_flat_archive_counts_by_the_name_of_its_folder(system):
    made = system(each_at(1, "a"), {"trixie-security": each_at(2, "a")})
    mirror = made.top / "mirror"
    next(mirror.glob("dists/*/main/binary-*")).rename(mirror / "trixie-security")
    (made.top / "etc/apt/sources.list").write_text(f"deb [trusted=yes] file:{mirror} trixie-security/\n")
    made.refresh()
    assert made.takes("security") == {"a": "2"}


def mirrored(system, monkeypatch, release):
    """A Debian whose mirror writes a Release file of its own."""
    monkeypatch.setitem(apt_archive.RELEASES, "trixie", release)
    return system(each_at(1, "a b"), {"trixie": each_at(2, "a"), "trixie-security": each_at(2, "b")})


def test_a_mirror_of_a_point_release_need_not_give_its_version(system, monkeypatch):
    made = mirrored(system, monkeypatch, "Origin: Debian\nSuite: trixie\nCodename: trixie")
    assert made.takes("security") == {"a": "2", "b": "2"} and made.refresh() == []


def test_a_mirror_that_cannot_be_told_from_a_vendors_archive_gets_a_warning(system, monkeypatch):
    made = mirrored(system, monkeypatch, "Origin: Ours\nSuite: trixie\nCodename: trixie")
    assert made.takes("security") == {"b": "2"}
    assert "the fixes of point releases are not taken" in made.refresh()[0]
    assert made.refresh("all") == []


def test_a_source_that_is_gone_is_named_with_the_remedy(system, upgrader, capfd):
    made = system(each_at(1, "a"), {"noble-security": each_at(2, "a")})
    (made.top / "etc/apt/sources.list.d/gone.list").write_text(f"deb [trusted=yes] file:{made.top}/gone ./\n")
    with pytest.raises(upgrader.system.Failure, match="have the script remove it"):
        made.refresh()
    assert f"Failed to fetch file:{made.top}/gone" in capfd.readouterr().out


def test_a_version_of_digits_alone_is_no_update_of_itself(system, upgrader):
    system(each_at(20990101, "certificates"), {"noble-security": each_at(20990101, "certificates")})
    assert upgrader.apt_offers.offers(["certificates"], upgrader.apt_offers.lists("noble")) == {}


def test_an_update_that_is_being_phased_in_gives_way_to_the_fix(system):
    phased = [control(name, 3, "Phased-Update-Percentage: 99") for name in ("both", "plain")]
    made = system(each_at(1, "both plain"), {"noble-updates": phased, "noble-security": each_at(2, "both")})
    assert made.takes("all") == {"both": "2"}
    assert "phased" in made.reasons("all")["plain"]


def test_a_fix_brings_what_it_needs_in_the_version_that_fits(system):
    def source(version):
        needs = f"Depends: libnew (= {version}), helper (>= 2)"
        return [control("tool", version, needs), control("libnew", version, "Source: tool")]

    made = system(
        each_at(1, "tool helper"), {"noble-updates": source(3) + each_at(2, "helper"), "noble-security": source(2)}
    )
    assert made.takes("security") == {"tool": "2", "libnew": "2", "helper": "2"}


@pytest.mark.parametrize("level", ["security", "all"])
def test_nothing_protected_moves_or_goes_even_through_a_dependency(system, level):
    needy = {
        "wants-driver": "Depends: nvidia-driver (>= 2)",
        "wants-kernel": "Depends: linux-image-9",
        "wants-held": "Depends: held (>= 2)",
        "wants-nothing-there": "Depends: absent",
        "removes": "Conflicts: bystander",
    }
    fixes = each_at(2, "a z held nvidia-driver linux-image-aws linux-image-9")
    fixes += [control(name, 2, relation) for name, relation in needy.items()]
    installed = each_at(1, f"a z held nvidia-driver linux-image-aws bystander {' '.join(needy)}")
    made = system(installed, {"noble-security": fixes})
    assert made.takes(level, holds=["held"]) == {"a": "2", "z": "2"}


def test_the_images_own_preferences_win(system):
    made = system(each_at(1, "pinned barred free"), {"noble-security": each_at(2, "pinned barred free")})
    pins = "Package: pinned\nPin: version 1\nPin-Priority: 1001\n\nPackage: barred\nPin: version 2\nPin-Priority: -1\n"
    (made.top / "etc/apt/preferences.d/mine").write_text(pins)
    assert made.takes("security") == made.takes("all") == {"free": "2"}
    assert "preferences" in made.reasons("security")["pinned"]


def protected_among(upgrader, names, holds=(), recipes=()):
    installed = [upgrader.system.Package(name, "1", "rdma-core" if "verbs" in name else name) for name in names.split()]
    protection = upgrader.protection.of(installed, holds, recipes)
    return {name for name in names.split() if protection.reason(name)}


@pytest.mark.parametrize("hold", ["gcc-14", "gcc-14:i386", "gcc-14-0:1.2-3.amzn2023.*", "0:gcc-14-1.2-3.amzn2.*"])
def test_a_hold_is_read_in_each_spelling(upgrader, hold):
    assert protected_among(upgrader, "gcc gcc-14 gcc-14-base", holds=[hold]) == {"gcc-14"}


def test_a_package_whose_version_the_recipe_names_stays(upgrader):
    found = protected_among(upgrader, "jq tmux gcc gcc-13", recipes=["jq=1.6-2", "tmux-3.2a", "gcc-13"])
    assert found == {"jq", "tmux"}


def test_what_the_efa_installer_or_eks_brought_stays_only_where_they_did(upgrader):
    names = "libibverbs1 libfabric1 ibacm containerd curl"
    assert protected_among(upgrader, names) == set()
    upgrader.protection.EFA_LIST.write_text("# curl\nlibfabric1_1.8.0amzn1.0_amd64 ibacm-43.0-1.el8.x86_64\n")
    upgrader.protection.NODEADM.touch()
    assert protected_among(upgrader, names) == {"libibverbs1", "libfabric1", "ibacm", "containerd"}


def test_the_role_and_the_nightly_run_leave_the_same_packages_alone(upgrader):
    names = "kernel6.12 libnvidia-ml1:i386 efa linux-libc-dev openssl"
    assert protected_among(upgrader, names) == set(filter(upgrade.leaves_alone, names.split()))


@pytest.mark.parametrize(
    ("after", "words"), [(["2"], "upgraded kernel 1 -> 2"), (["1", "2"], "kernel 1 -> 1, 2"), ([], "removed kernel 1")]
)
def test_a_protected_package_that_has_moved_is_named(upgrader, after, words):
    package = upgrader.system.Package
    moved = upgrader.report.moves({package("kernel", "1")}, {package("kernel", version) for version in after})
    with pytest.raises(upgrader.system.Failure, match=words):
        upgrader.report.require_untouched(moved, upgrader.protection.of([], [], []))
