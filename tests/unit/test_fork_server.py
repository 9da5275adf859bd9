"""The tests' own shortcut, whose loss would only show as a slower suite."""

from tests.project import Project


def test_a_projects_usual_command_needs_no_new_process(project, monkeypatch):
    monkeypatch.delattr(Project, "start")
    assert "Usage" in project.run("--help").stdout
