"""Published roles through real bakes. Like many of them, these install packages without refreshing apt's lists."""

import json

import pytest

from tests.standins import galaxy as standin
from tests.unit.test_galaxy import SITE, TOKEN, words

pytestmark = pytest.mark.slow

FACTS = {"tasks/main.yml": "- shell: echo run >> /etc/facts-runs", "meta/main.yml": "dependencies: []"}
CLOCK = {
    "meta/main.yml": "dependencies: [{role: facts}]",
    "defaults/main.yml": 'clock_zone: "{{ clock_region }}/UTC"\nclock_region: Etc',
    "vars/Debian.yml": "__clock_package: tree",
    "templates/clock.conf.j2": "zone={{ clock_zone }} os={{ ansible_facts['distribution'] }}\n",
    "handlers/main.yml": "- {name: note clock, shell: echo handled > /etc/clock.handled}",
    "tasks/main.yml": """
- include_vars: "{{ item }}"
  with_first_found: ["{{ ansible_facts['distribution'] }}-1.yml", "{{ ansible_facts['os_family'] }}.yml"]
- package: {name: "{{ __clock_package }}", state: present}
- template: {src: clock.conf.j2, dest: /etc/clock.conf, mode: 0644}
  notify: note clock
""",
}
CLOCK_IS_SET = "cat /etc/facts-runs /etc/clock.conf /etc/clock.handled; command -v tree"
AS_IT_SHOULD_BE = ["run", "zone=Etc/UTC os=Debian", "handled", "/usr/bin/tree"]


def test_a_listed_dependency_runs_once_and_a_package_installs_on_a_fresh_base(cloud):
    for role, files in (("facts", FACTS), ("acme.clock", CLOCK)):
        for name, text in files.items():
            cloud.write(f"r/{role}/{name}", text)
    cloud.recipe("clock", "os: debian13\nroles: [../r/facts, ../r/acme.clock]")
    with cloud.instance(cloud.build("clock")) as ssh:
        assert ssh(CLOCK_IS_SET).splitlines() == AS_IT_SHOULD_BE


def test_roles_and_collections_of_galaxy_are_baked_into_a_parent_and_its_child(cloud):
    standin.commit(cloud.home / "facts.git", FACTS, tag="v1")
    # Its parent's bake has just emptied the folder of the lists, which Ansible takes for a refresh.
    tools = "- apt: {name: jq, update_cache: true, cache_valid_time: 3600}"
    cloud.write("recipes/roles/app/tasks/main.yml", "- package: {name: bc}\n- include_role: {name: acme.site.motd}")
    cloud.write("recipes/roles/app/meta/main.yml", "dependencies: [acme.site.motd]")
    cloud.recipe("site", "os: debian13\ngalaxy: ./requirements.yml\nbefore: [facts, acme.clock]")
    cloud.recipe(
        "kid",
        """
        base: {recipe: site}
        before: [acme.tools]
        scripts: [{run: rm -rf /var/lib/apt/lists/*}]
        roles: [acme.site.motd, ./roles/app]
        vars: {out: /opt}
        """,
    )
    with standin.serving() as hub:
        hub.token = TOKEN
        env = {"ANSIBLE_GALAXY_SERVER": hub.url.replace("//", f"//deploy:{TOKEN}@")}
        hub.pages["/clock.tar.gz"] = standin.archive(CLOCK)
        hub.pages["/tools.tar.gz"] = standin.archive({"tasks/main.yml": tools, "meta/main.yml": "dependencies: []"})
        hub.publish_collection("acme.site", "1.0.0", SITE, {"acme.base": "*"})
        hub.publish_collection("acme.base", "1.0.0", words("one"))
        roles = [
            {"name": f"acme.{name}", "src": f"{env['ANSIBLE_GALAXY_SERVER']}/{name}.tar.gz"}
            for name in ("clock", "tools")
        ]
        roles.append({"src": f"git+file://{cloud.home}/facts.git", "version": "v1"})
        cloud.write("recipes/requirements.yml", json.dumps({"roles": roles, "collections": ["acme.site"]}))
        image = cloud.build("kid", env=env)

    with cloud.instance(image) as ssh:
        assert ssh(CLOCK_IS_SET).splitlines() == AS_IT_SHOULD_BE
        assert ssh("command -v jq bc; cat /opt/motd").splitlines() == ["/usr/bin/jq", "/usr/bin/bc", "motd one"]
        assert TOKEN not in ssh("cat /etc/bakery/manifest.json")
    pinned = cloud.json("show", image["name"])["parents"][0]["lock"]["galaxy"]
    assert (pinned["roles"]["facts"]["version"], pinned["collections"]["acme.base"]["version"]) == ("v1", "1.0.0")
    assert [built["reused"] for built in cloud.json("build", "kid")] == [True, True]  # with the server gone
