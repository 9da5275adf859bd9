"""Whether a kept builder can serve a recipe as it is now, and from which step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bakery import aws
from bakery.aws import instances, tags
from bakery.aws.lease import Lease
from bakery.bake import fingerprint
from bakery.bake.plan import Step
from bakery.bake.resume import steps
from bakery.bake.resume.journal import Journal
from bakery.bake.resume.kept import History, KeptBuilder
from bakery.bake.resume.steps import BakeStep
from bakery.bake.spec import Download
from bakery.core import files, times, trees
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.registry import admission
from bakery.registry.manifest import Draft

WITHOUT_RESUME = "Bake without --resume."


@dataclass(frozen=True)
class Resumption:
    """A bake that goes on."""

    builder: KeptBuilder
    instance: Json  # as EC2 describes it
    first: int  # the number of the first step to run
    reason: str


@contextmanager
def claim(cloud: aws.Cloud, builder: KeptBuilder) -> Iterator[KeptBuilder]:
    """Keep other commands off the builder. Gives its note as it is once they are."""

    def refuse() -> None:
        cause = f"Another command is resuming {builder.recipe} on {builder.instance_id}."
        raise BakeryError(cause, "Wait for it to end.")

    with files.locked(cloud.settings.home / "locks" / builder.lease, on_wait=refuse):
        try:
            current = builder.read_again(cloud)
        except FileNotFoundError:
            raise BadInput(f"Another command has just ended the kept builder of {builder.recipe}.") from None
        yield current


def lease_of(cloud: aws.Cloud, builder: KeptBuilder) -> Lease:
    """The lease of the first bake. It keeps that run's id, so that one sweep still ends it all."""
    expires = times.parse_instant(builder.expires)
    return Lease(cloud, expires, builder.lease, is_registered=admission.is_recorded, run=builder.run)


def require_running(cloud: aws.Cloud, builder: KeptBuilder) -> Json:
    """The builder as EC2 describes it. If it has ended, the rest of its lease is removed."""
    found = instances.matching(cloud, {"instance-id": builder.instance_id})
    subject = f"The kept builder of {builder.recipe}, {builder.instance_id},"
    if builder.expires <= times.iso():
        cause = f"{subject} reached its deadline at {builder.expires}."
    elif not found or instances.has_ended(found[0]):
        cause = f"{subject} has been ended."
    elif (state := found[0]["State"]["Name"]) != "running":
        raise BadInput(f"{subject} is {state}.", f"Start it, or end it with {builder.sweep_command}.")
    else:
        return found[0]
    lease_of(cloud, builder).try_release()
    raise BadInput(cause, WITHOUT_RESUME)


def decide(cloud: aws.Cloud, step: Step, builder: KeptBuilder, instance: Json) -> Resumption:
    """How the step goes on. A refusal leaves the builder as it is."""
    history = builder.history
    if changes := fingerprint.changed(history.of_builder, steps.of_builder(step.recipe, step.spec)):
        raise refusal(builder, f"this changed since its launch: {', '.join(changes)}")

    journal = Journal.of(builder.folder(cloud))
    bake_steps = steps.of(step.recipe, step.spec)
    wanted = _lasting(step, bake_steps)
    if gone := sorted(history.lasting.keys() - wanted.keys()):
        raise refusal(builder, f"it cannot undo what the recipe no longer has: {', '.join(gone)}")
    if changes := [name for name, digest in history.lasting.items() if wanted[name] != digest]:
        raise refusal(builder, f"it cannot replace what it has installed: {', '.join(changes)}")

    first, why = steps.first_to_run(bake_steps, history.steps, journal.steps_done(), journal.withheld)
    reason = f"resumed after {builder.image_name} from {bake_steps[first].title}, {why}"
    return Resumption(builder, instance, first, reason)


def refusal(builder: KeptBuilder, because: str) -> BadInput:
    cause = f"The kept builder of {builder.recipe} cannot serve, since {because}."
    remedy = (
        f"Undo that, or bake without --resume. {builder.instance_id} is kept until {builder.expires}, "
        f"and {builder.sweep_command} ends it sooner."
    )
    return BadInput(cause, remedy)


def begin(cloud: aws.Cloud, going_on: Resumption, step: Step) -> None:
    """Bring the builder's note and journal up to date before Ansible starts, since the command may be killed."""
    builder = going_on.builder
    # The instance of a boot test has been cleaned up, so it lacks the build folder and the package lists.
    is_cleaned_up = tags.of(going_on.instance)[tags.ROLE] == "boot-test"
    repeated = [steps.keys(step.spec).index(steps.PREPARE)] if is_cleaned_up else []
    Journal.of(builder.folder(cloud)).request(step.spec, going_on.first, repeated)
    builder.with_history(history(step, going_on.first, builder.history)).save(cloud)


def as_resumed(draft: Draft, by_its_parent: bool) -> Draft:
    """The draft with a fingerprint that no recipe has, so that no release of bakery reuses the image."""
    reason = f"baked on a resumed image of its parent; {draft.reason}" if by_its_parent else draft.reason
    unique = trees.digest_of_data(["resumed", draft.name, draft.fingerprint])
    return draft.model_copy(update={"resumed": True, "fingerprint": unique, "reason": reason})


def history(step: Step, done: int, earlier: History | None) -> History:
    """What a builder has been given, once it has the step's inputs and has done so many steps."""
    bake_steps = steps.of(step.recipe, step.spec)
    return History(
        of_builder=steps.of_builder(step.recipe, step.spec),
        steps=[(each.key, each.inputs) for each in bake_steps],
        lasting=(earlier.lasting if earlier else {}) | _lasting(step, bake_steps[:done]),
        downloads={name: pin_of(download) for name, download in step.spec.downloads.items()},
    )


def pin_of(download: Download) -> str:
    """What tells a download from another. A signature has no checksum, and an address may hold a token."""
    return download.sha256 or trees.digest_of_data(download.url)


def _lasting(step: Step, bake_steps: Sequence[BakeStep]) -> dict[str, str]:
    # A secret may lie on the disk, and the boot test searches only for those that the recipe names.
    lasting = {f"the secret {name}": "" for name in step.recipe.written.secrets}
    for each in bake_steps:
        lasting |= each.lasting
    return lasting
