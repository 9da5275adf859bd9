"""Keeping the instance on which a bake failed, with all that it takes to log in and to go on."""

import shlex
import shutil
from pathlib import Path

from bakery.aws import notes, tags
from bakery.aws.lease import Lease
from bakery.bake.job import Job
from bakery.bake.resume import kept, resumption
from bakery.bake.resume.journal import Journal
from bakery.core import times
from bakery.core.files import Json
from bakery.registry.manifest import Draft
from bakery.remote import ssh


def keep(lease: Lease, instance: Json, key: Path, job: Job, draft: Draft, has_run_steps: bool) -> list[str]:
    """Gives the lines that say how to reach the instance, go on with it and end it."""
    lasting_key = lease.folder / kept.KEY
    shutil.copy(key, lasting_key)
    host = ssh.instance_host(lease.cloud, instance, draft.ssh_user, lasting_key)
    lines = [f"Kept {instance['InstanceId']} until {tags.of(instance)[tags.EXPIRES]}:\n  {shlex.join(host.command())}"]
    if _can_go_on(lease, instance, job):
        if has_run_steps:  # or else the note of the run before still holds
            _note(lease, instance, job, draft).save(lease.cloud)
        lines.append("The same command with --resume goes on there, from the first step that failed or changed.")
    lines.append(f"`bakery sweep --run {lease.run_id} --yes` ends it sooner.")
    return lines


def _can_go_on(lease: Lease, instance: Json, job: Job) -> bool:
    if tags.OWN_KERNEL in tags.of(instance):  # a virtual machine, while the roles of such a bake expect a container
        return False
    return job.resumption is not None or Journal.of(lease.folder).has_begun()


def _note(lease: Lease, instance: Json, job: Job, draft: Draft) -> kept.KeptBuilder:
    marks = tags.of(instance)
    earlier = job.resumption.builder.history if job.resumption else None
    history = resumption.history(job.step, Journal.of(lease.folder).steps_done(), earlier)
    is_new_test_instance = job.resumption is None or job.resumption.builder.instance_id != instance["InstanceId"]
    if marks[tags.ROLE] == "boot-test" and is_new_test_instance:
        history = history.without_downloads()  # the clean-up has removed them
    return kept.KeptBuilder(
        place=notes.place(lease.cloud),
        recipe=draft.recipe,
        image_name=draft.name,
        failed=times.now().isoformat(),
        instance_id=instance["InstanceId"],
        expires=marks[tags.EXPIRES],
        run=lease.run_id,
        lease=lease.id,
        parents=[kept.Parent(recipe=each.recipe, ami_id=each.ami_id, inputs=each.inputs) for each in draft.parents],
        history=history,
    )
