"""Uses the Python interface as a user's script would, and prints what it returned as JSON: `python_calls.py NAME`."""

import json
import sys
from pathlib import Path

import bakery

# What these hold is AWS's or bakery's own, and no page describes it.
INTERNAL_ATTRIBUTES = {"cloud", "find", "fleet", "of", "of_hosts", "raw", "up"}
LAUNCH_OPTIONS = {
    "zone": "us-east-1a",
    "spot": True,
    "max_price": 1.5,
    "capacity_reservation": None,
    "instance_profile": "trainer",
    "disk_gib": 100,
    "user_data": "#cloud-config",
    "setup": "true",
    "ttl": "30m",
    "efs": "data",
    "warm": True,
}


def attributes(value):
    """An object as a map of its public attributes. Its class is left out, since no user could import it."""
    if isinstance(value, Path):
        return str(value)
    if callable(value):
        return "a method"
    names = [name for name in dir(value) if not name.startswith("_") and name not in INTERNAL_ATTRIBUTES]
    return {name: getattr(value, name) for name in names}


def resolve():
    image = bakery.resolve("base:stable", region="us-west-2")
    return {"image": image, "summary": image.summary()}


def get_cluster():
    return bakery.Cluster.get("train")


def launch_without_image():
    """Every option is accepted, and so the error is about the image."""
    try:
        bakery.Cluster.launch("trial", image="absent", nodes=1, groups=["ps=1"], **LAUNCH_OPTIONS)
    except bakery.BakeryError as error:
        return {"error": error, "names_the_image": "absent" in error.message}
    raise AssertionError("A cluster was launched from no image.")


def use_cluster():
    cluster = bakery.Cluster.get("train")
    cluster.push("src", "from-python")
    return {
        "exec": cluster.exec("echo $RANK $COLOUR", variables={"COLOUR": "red"}, on=1),
        "pull": cluster.pull("from-python/*.txt", "pulled-by-python", on=0),
        "config": cluster.config("tf", 1),
        "taken_away": cluster.taken_away(),
    }


def build():
    return bakery.build("base")


CALLS = {call.__name__: call for call in (resolve, get_cluster, launch_without_image, use_cluster, build)}

if __name__ == "__main__":
    print(json.dumps(CALLS[sys.argv[1]](), default=attributes))
