"""Ranges of versions, as people type them, against versions as each ecosystem writes them."""

import itertools
import shutil
import subprocess

import pytest

from bakery.audit.search import packages, ranges
from bakery.audit.search.ordering import CONDA, DPKG, PYTHON, RPM, UNKNOWN, VENDOR
from bakery.core.errors import BadInput

CASES = [
    (PYTHON, "1.26.18", "<2", True),
    (PYTHON, "2.0.0", "<2", False),
    (PYTHON, "1.26.9", ">=1.26,<1.26.19", True),
    (PYTHON, "1.26.19", ">= 1.26 < 1.26.19", False),
    (PYTHON, "1.26.18", "==1.26.*", True),
    (PYTHON, "1.26.18", "==1.2.*", False),
    (PYTHON, "1.26", "==1.26.0.*", True),
    (PYTHON, "1.26.18", "!=1.26.*", False),
    (PYTHON, "1.26.18", "!=1.26", True),
    (PYTHON, "1.26.18", "==1.26", False),
    (PYTHON, "1.26.18", "=1.26", True),
    (PYTHON, "1.26.18", "1.26", True),
    (PYTHON, "1.26.18", "~=1.26.5", True),
    (PYTHON, "1.27.0", "~=1.26.5", False),
    (PYTHON, "1.27.0", "~=1.26", True),
    (PYTHON, "1.26.4", "~=1.26.5", False),
    (PYTHON, "2024.2.2", "==2024.02.*", True),
    (PYTHON, "2.5.1+cu124", "==2.5.1", True),
    (PYTHON, "2.5.1+cu124", "<=2.5.1", True),
    (PYTHON, "2.5.1+cu124", ">2.5.1", False),
    (PYTHON, "2.5.1+cu124", "==2.5.1+cu121", False),
    (PYTHON, "2.6.0a0+df5bbc0", "<2.6", True),
    (PYTHON, "0.23ubuntu1", "<1", None),
    (PYTHON, "3.0.1", "<3.0.15-1~deb12u1", None),
    (PYTHON, "3.0.1", "<3.0.15-1~deb12u1,>4", False),
    (DPKG, "3.0.14-1~deb12u2", "<3.0.15-1~deb12u1", True),
    (DPKG, "3.0.15-1~deb12u1", "<3.0.15-1~deb12u1", False),
    (DPKG, "3.0.15-1~deb12u1", "<<3.0.15-1", True),
    (DPKG, "3.0.15-1~deb12u1", "==3.0.15", True),
    (DPKG, "3.0.15-1~deb12u1", ">3.0.15", False),
    (DPKG, "2.36-9+deb12u3", "<2.36-9+deb12u10", True),
    (DPKG, "2.36-9+deb12u3", ">2.36-9", True),
    (DPKG, "1:1.2.13.dfsg-1", "<1.3", True),
    (DPKG, "1:1.2.13.dfsg-1", "<=1.2.13", True),
    (DPKG, "1:1.2.13.dfsg-1", "<1.2.13.dfsg-2", True),
    (DPKG, "1:1.2.13.dfsg-1", "<0:1.3", False),
    (DPKG, "1:1.3.dfsg+really1.3.1-1+b1", "==1.3.1", True),
    (DPKG, "1:1.3.dfsg+really1.3.1-1+b1", "<1.3.1", False),
    (DPKG, "1:1.3.dfsg+really1.3.1-1+b1", "<1:1.3.dfsg+really1.3.1-2", True),
    (DPKG, "1.2.3+dfsg-1", "<1.2.3-2", False),
    (DPKG, "2.0~dfsg-1", ">=2.0", True),
    (DPKG, "2.0~rc1-1", ">=2.0", False),
    (DPKG, "6.5+20250216-2", "<6.5+20250101", False),
    (DPKG, "1:9.2p1-2+deb12u3", ">=8.5p1,<9.8p1", True),
    (DPKG, "1.1.1w-0+deb11u1", "=1.1.1", True),
    (DPKG, "1.2-6", "==1.2.6.*", False),
    (DPKG, "3.0.15-1", "3.0.x", True),
    (DPKG, "3.1.2-1", "==3.0.x", False),
    (DPKG, "2.41-12", "<2.41.0", False),
    (DPKG, "1:1.3.dfsg-3", ">=1.3.0,<1.3.1", True),
    (DPKG, "12.8.0-1", "<=12.8", True),
    (DPKG, "12.8.1-1", "<=12.8", False),
    (DPKG, "1.2.6-1", "==1.2.*,>=1.2.5", True),
    (DPKG, "", "<1", None),
    (RPM, "2.34-52.amzn2023", "==2.34.0", True),
    (RPM, "1:3.0.8-1.amzn2023.0.14", "<3.0.8-1.amzn2023.0.9", False),
    (RPM, "1:3.0.8-1.amzn2023.0.14", "<1:3.0.8-1.amzn2023.0.16", True),
    (RPM, "1:3.0.8-1.amzn2023.0.14", "==3.0.8", True),
    (RPM, "1.0a-1", "<1.0.1", True),
    (RPM, "", "<1", None),
    (CONDA, "3.10.2", ">3.9", True),
    (CONDA, "3.13.0rc1", "<3.13", True),
    (CONDA, "1.1.1w", ">=1.1.1,<1.1.1x", True),
    (CONDA, "1.1.1", "<1.1.1a", True),
    (CONDA, "1!164.3095", "<165", True),
    (CONDA, "3.0.1", "<3.0.15-1~deb12u1", None),
    (VENDOR, "12.8", "==12.8.0", True),
    (VENDOR, "12.8.1", "=12", True),
    (VENDOR, "570.86.15", "<570.124.06", True),
    (VENDOR, "v2.27.5-1", "==2.27.5", True),
    (VENDOR, "2.27.5-1", "<v2.27.5-2", True),
    (VENDOR, "master", "<3", None),
    (VENDOR, "2.9.*", "<3", None),
    (VENDOR, None, "<3", None),
    (VENDOR, None, "", True),
    (UNKNOWN, "1.0", "<3", None),
]


@pytest.mark.parametrize(("scheme", "installed", "text", "expected"), CASES)
def test_a_version_is_in_a_range_or_outside_it_or_cannot_be_compared(scheme, installed, text, expected):
    assert ranges.parse(text).holds(installed, scheme) is expected


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
def test_whole_debian_versions_are_ordered_as_dpkg_orders_them():
    versions = ["0:1.0-1", "0:1.0-1+b1", "0:1.0-1~bpo1", "0:1.0~rc1-1", "0:1.0a-1", "0:1.0.1-1", "1:0.9-1", "0:1.00-10"]
    for installed, bound in itertools.permutations(versions, 2):
        is_below = subprocess.run(["dpkg", "--compare-versions", installed, "lt", bound]).returncode == 0
        assert ranges.parse(f"<{bound}").holds(installed, DPKG) is is_below, (installed, bound)


@pytest.mark.parametrize(
    "words",
    [["urllib3", ">=1.26,<2"], ["urllib3>=1.26", "<2"], ["urllib3", ">=", "1.26,", "<", "2"], [" urllib3 >=1.26, <2 "]],
)
def test_a_query_may_be_split_into_arguments_anywhere(words):
    assert packages.parse(words) == packages.parse(["urllib3>=1.26,<2"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "does not start with a package's name"),
        ("<2", "does not start with a package's name"),
        ("urllib3<", "'<' is no range"),
        ("urllib3<two", "'<two' is no range"),
        ("urllib3=>2", "'=>2' is no range"),
        ("urllib3<2,", "is no range"),
        ("urllib3<2 || >3", "is no range"),
        ("urllib3[socks]", "is no range"),
        ("urllib3 1.26 2", "2 has no operator"),
        ("urllib3<2.*", "takes no `*`"),
        ("urllib3<1.26.17, >=2.0.0,<2.0.6", "No version is in"),
        ("xz-utils==5.6.0,==5.6.1", "No version is in"),
        ("urllib3==1.26.*,==2.*", "No version is in"),
        ("urllib3~=2", "at least two numbers"),
        ("urllib3 requests", "more than one package"),
        ("urllib3<\x1b[2J", r"\x1b"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause_and_a_remedy(text, cause):
    with pytest.raises(BadInput) as refusal:
        packages.parse([text])
    assert cause in refusal.value.message
    assert refusal.value.remedy
