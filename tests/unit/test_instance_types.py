from bakery.facts.instance_types import TYPES


def test_gpudirect_is_expected_only_where_the_plugin_requires_it():
    assert {name for name, kind in TYPES.items() if kind.gpudirect} == {
        "p4d.24xlarge",
        "p4de.24xlarge",
        "p5.48xlarge",
        "p5e.48xlarge",
        "p5en.48xlarge",
        "p6-b200.48xlarge",
        "p6-b300.48xlarge",
    }
