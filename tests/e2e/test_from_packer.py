"""The template of docs/from-packer.md is one that real Packer accepts."""

from bakery.bake.ami import packer
from bakery.core import settings
from tests.manual import files_of
from tests.project import ROOT


def test_packer_validates_the_pages_template(project):
    project.write("trainer.pkr.hcl", files_of(ROOT / "docs/from-packer.md")["trainer.pkr.hcl"])
    scripts = [f"scripts/{name}.sh" for name in ("gpu-stack", "conda", "limits", "download-models")]
    for path in (*scripts, "files/nccl.conf", "playbook.yml"):
        project.write(path, "")
    code, output = packer.find(settings.load(), local=True).ask("validate", project.dir)
    assert code == 0, output
    assert "The configuration is valid." in output
