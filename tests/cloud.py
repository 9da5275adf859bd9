from contextlib import contextmanager

from tests import policy
from tests.project import Project


@contextmanager
def local_cloud(folder):
    """A project on a local cloud of its own. At its end, the IAM policies must allow every call that was made."""
    project = Project(folder)
    try:
        yield project
        policy.require_allowed(project)
    finally:
        project.run("local", "reset", "--yes")
