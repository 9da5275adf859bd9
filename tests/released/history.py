"""Some weeks in the life of a project, for the released program to live through on the local cloud."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests import standins


def live_through(user):
    """Leaves images, channels, pins, verdicts, results and two clusters, with the local cloud stopped."""
    user.copy_project()
    try:
        _release_four_versions(user)
        _bake_children(user)
        _leave_clusters(user)
        user.bakery("lock", "gpu")
    finally:
        user.bakery("local", "down")


def _release_four_versions(user):
    """The first is left to prune, the second is pinned, the third fails its gate and the fourth is stable."""
    recipe = user.project / "recipes/base.yaml"
    with _edited(recipe, "hello 4", "hello 1"):
        user.bakery("build", "base")
    with _edited(recipe, "hello 4", "hello 2"):
        user.bakery("build", "base", "--channel", "beta")
    user.bakery("promote", "base", "stable", "--force", "--reason", "The first release")
    user.bakery("pin", "base", "--reason", "A paper's results")

    with _edited(user.project / "recipes/files/all_reduce.log", "Using network Libfabric", "Using network Socket"):
        user.bakery("build", "base", "--channel", "beta")
    _launch(user, "trial")
    user.bakery("qualify", "base", "--cluster", "trial", code=1)
    user.bakery("cluster", "down", "trial", "--yes")
    user.bakery("rollback", "base", "beta", "--reason", "It went over TCP")

    user.bakery("build", "base")
    user.bakery("qualify", "base", code=3)
    _launch(user, "train")
    user.bakery("bench", "run", "nccl", "--cluster", "train")
    user.bakery("qualify", "base", "--cluster", "train", "--promote")
    user.bakery("publish", "base")


def _bake_children(user):
    """`tools` has packages and a measured verdict. `docker` has an archive, and its recipe is then deleted."""
    user.bakery("build", "tools")
    user.bakery("qualify", "tools", "--promote")

    recipe = user.project / "recipes/docker.yaml"
    with tempfile.TemporaryDirectory() as folder:
        toolkit = standins.container_toolkit(Path(folder), "1.19.1")
        recipe.write_text(json.dumps({"base": {"recipe": "tools"}, "components": {"docker": toolkit}}))
        user.bakery("build", "docker")
    recipe.unlink()


def _leave_clusters(user):
    """`train` ends stopped. `lab` is its nodes, adopted by their private addresses, which a stop keeps."""
    [train] = user.bakery("cluster", "ls")
    hosts = user.project / "hosts.txt"
    hosts.write_text("\n".join(node["private_address"] for node in train["nodes"]))
    [key] = user.state.glob("leases/*/login.key")
    user.bakery("cluster", "adopt", "lab", "--hosts", hosts, "--user", "admin", "--key", key, "--gpus", "8")
    user.bakery("run", "job.yaml")
    user.bakery("cluster", "stop", "train", "--yes")


def _launch(user, name):
    user.bakery("cluster", "up", name, "--image", "base", "--nodes", "2", "--instance-type", "p4d.24xlarge")


@contextmanager
def _edited(path, old, new):
    original = path.read_text()
    path.write_text(original.replace(old, new))
    yield
    path.write_text(original)
