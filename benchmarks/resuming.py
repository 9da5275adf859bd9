"""Fixing a recipe's last role with `build --resume`, against baking the fixed recipe from the start."""

from collections.abc import Iterator

from benchmarks.bench import PAIRS, Project, Row, row_of, timed

RECIPE = {
    "os": "debian13",
    "components": {
        "devtools": {"packages": ["ffmpeg", "jq"]},
        "conda": {"envs": {"train": {"conda": ["python=3.12", "numpy", "pandas", "scikit-learn", "matplotlib"]}}},
    },
    "roles": ["./roles/last"],
}


def _write_last_role(project: Project, module: str) -> None:
    tasks = [
        {"copy": {"dest": "/etc/team.conf", "content": "env=train"}},
        {"command": f"/opt/conda/envs/train/bin/python -c 'import {module}'"},
    ]
    project.write("recipes/roles/last/tasks/main.yml", tasks)


def rows(project: Project) -> Iterator[Row]:
    """Both sides are whole commands, with the AMI and its boot test."""
    project.write("recipes/edited.yaml", RECIPE)
    resumed, cold = [], []
    for _ in range(PAIRS):
        _write_last_role(project, "nmupy")
        project.run("bakery", "build", "edited", "--keep-builder", code=1)  # which also writes the lock
        _write_last_role(project, "numpy")
        resumed.append(timed(lambda: project.bakery("build", "edited", "--resume")))
        cold.append(timed(lambda: project.bakery("build", "edited", "--force")))
    yield row_of("Fixing the last role with `--resume`, against the cold bake", resumed, cold)
