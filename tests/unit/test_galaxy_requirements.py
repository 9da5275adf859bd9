"""requirements.yml as people write and save it."""

import pytest

from bakery.core import redact
from bakery.core.errors import BadInput
from bakery.recipe.galaxy import requirements
from bakery.recipe.load import load

CLEAN = """---
roles:
  - name: acme.ntp
    version: 1.10
collections:
  - name: acme.site
    version: ">=1.0.0,<2"
"""


def read(project, content):
    path = project.dir / "requirements.yml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(each.origin, each.name, each.source, each.version) for each in requirements.read(path)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",<", ", <").replace("1.10", "'1.10'  # the last one") + "...\n",
        CLEAN + "  - {name: acme.site, version: '>=1.0.0,<2', description: again}\n",
    ],
)
def test_a_file_gives_the_same_however_it_is_saved(project, content):
    assert read(project, content) == [
        ("galaxy", "acme.ntp", "acme.ntp", "1.10"),
        ("galaxy", "acme.site", "", ">=1.0.0,<2"),
    ]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("acme.ntp,2.0,clock", ("galaxy", "clock", "acme.ntp", "2.0")),
        ("{src: acme.ntp, name: clock}", ("galaxy", "clock", "acme.ntp", "")),
        ("{src: 'https://github.com/acme/ntp'}", ("git", "ntp", "https://github.com/acme/ntp", "")),
        (
            "{src: 'git@example.com:ntp.git', scm: git, version: 1234567}",
            ("git", "ntp", "git@example.com:ntp.git", "1234567"),
        ),
        ("{name: 'git+https://example.com/ntp.git', version: v1}", ("git", "ntp", "https://example.com/ntp.git", "v1")),
        (
            "https://github.com/a/b/archive/v1+x.tar.gz",
            ("url", "v1+x", "https://github.com/a/b/archive/v1+x.tar.gz", ""),
        ),
        ("{src: 'file:///srv/ntp.tgz'}", ("path", "ntp", "/srv/ntp.tgz", "")),
        ("{src: 'https://example.com/a.tgz?id=1,2'}", ("url", "a", "https://example.com/a.tgz?id=1,2", "")),
        ("{name: acme.ntp, source: 'https://hub.example.com'}", ("galaxy", "acme.ntp", "acme.ntp", "")),
        ("../roles/ntp/", ("path", "ntp", "../roles/ntp/", "")),
    ],
)
def test_each_spelling_of_a_role_is_read_in_the_older_format(project, entry, expected):
    assert read(project, f"- {entry}") == [expected]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (
            "{name: acme.site, source: 'https://hub.example.com/', version: '*'}",
            ("galaxy", "acme.site", "https://hub.example.com/", ""),
        ),
        ("git+https://example.com/all.git#/site,v1", ("git", "", "https://example.com/all.git#/site", "v1")),
        (
            "{name: acme.site, source: 'git@example.com:site.git', type: git}",
            ("git", "", "git@example.com:site.git", ""),
        ),
        ("https://example.com/acme-site-1.0.0.tar.gz", ("url", "", "https://example.com/acme-site-1.0.0.tar.gz", "")),
        ("https://example.com/site.git", ("git", "", "https://example.com/site.git", "")),
        ("{source: ./collections, type: subdirs}", ("path", "", "./collections", "")),
    ],
)
def test_each_spelling_of_a_collection_is_read(project, entry, expected):
    assert read(project, f"roles:\ncollections:\n- {entry}") == [expected]


def test_an_included_list_counts(project):
    project.write("more/roles.yml", "- acme.ntp")
    assert read(project, "roles: [{include: more/roles.yml}]") == [("galaxy", "acme.ntp", "acme.ntp", "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# none yet", ":1: the file is empty"),
        ("numpy==2.0\ntorch", ":1: the file holds neither `roles` nor `collections`"),
        ("Roles: [acme.ntp]", "no key 'Roles'.\nDid you mean 'roles'?"),
        ("roles:\n  name: acme.ntp", ":1: this must be a list"),
        ("roles:\n- name: acme.ntp\n  verison: 1.0", ":3: there is no key 'verison'.\nDid you mean 'version'?"),
        ("roles:\n- name: acme.ntp\n- version: 1.0", ":3: this role has neither `name` nor `src`"),
        ("roles:\n- ntp", ":2: 'ntp' is not the name of a role on Galaxy"),
        ("- {src: acme.ntp, name: ../ntp}", "'../ntp' cannot be a role's name"),
        ("- {src: 'https://example.com/ntp', scm: hg}", "cannot pin a role from 'hg'"),
        ("- acme.ntp,1.0\n- acme.ntp,2.0", ":2: the role acme.ntp is also at requirements.yml:1"),
        ("- src: git@example.com:ntp.git\n  branch: dev", ":2: there is no key 'branch'.\nDid you mean 'version'?"),
        ("collections:\n- name: acme.site\n  src: git@example.com:a.git", "no key 'src'.\nDid you mean 'source'?"),
        ("- src: https://me:one,two@example.com/ntp.git", ":1: the address has a comma in its password"),
        ("collections:\n- git+https://me:one,two@example.com/a.git", ":2: the address has a comma in its password"),
        ("- include: gone.yml", "gone.yml does not exist"),
        ("collections:\n- acme.site==1.0", "A version goes under `version`"),
        ("collections:\n- {name: acme.site, type: gti}", "Did you mean 'git'?"),
        ("collections:\n- name: acme.site\n  version: “>=1.0.0”", ":2: `version` has a typographic quote"),
        ("collections:\n- name: acme.site\n  version: ~=1.0", ":2: '~=1.0' is not a collection's version"),
    ],
)
def test_a_mistake_is_named_with_its_line(project, text, message):
    with pytest.raises(BadInput) as raised:
        read(project, text)
    assert message in str(raised.value)


def test_a_recipe_names_the_line_of_a_missing_file(project):
    project.recipe("r", "os: debian13\ngalaxy: requirements.yml")
    with pytest.raises(BadInput, match=r"r.yaml:2: .*/recipes/requirements.yml is not a file"):
        load("r")


@pytest.mark.parametrize("address", ["https://me:{}@example.com/a.tar.gz", "https://example.com/a.tar.gz?ticket={}"])
def test_a_token_is_masked_and_a_new_one_is_the_same_request(project, address):
    project.recipe("r", "os: debian13\ngalaxy: requirements.yml")
    path = project.write("recipes/requirements.yml", f"- {address.format('first-Token-0001')}")
    load("r")
    assert redact.text("denied: first-Token-0001") == "denied: [redacted]"
    [first] = requirements.read(path)
    assert "Token" not in first.public_source + first.name
    if "@" in address:
        project.write("recipes/requirements.yml", f"- {address.format('other-Token-0002')}")
        assert requirements.digest(requirements.read(path)) == requirements.digest([first])
