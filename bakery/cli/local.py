"""Commands on the local cloud."""

import os
import shlex
from typing import Annotated

import typer

from bakery.cli.app import Yes, app, command, confirm, group, this

local = group("Run the local cloud that --local uses.", app, "local")

# These would send a client to another account, or another endpoint, in spite of ours.
_CONFLICTING = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN")


@command(local)
def up() -> None:
    """Start it. Any command with --local does so too."""
    from bakery.local import control

    control.up(this.settings(local=True))
    status()


@command(local)
def status() -> None:
    """Say whether it runs, and where it keeps its state."""
    from bakery.local import control

    found = control.status(this.settings(local=True))
    state = f"running at {found['endpoint']} (process {found['pid']})" if found["running"] else "stopped"
    words = f"The local cloud is {state}. Its state is in {found['state']}."
    if found["misbehaviour_seed"] is not None:
        words += f" It misbehaves, with the seed {found['misbehaviour_seed']}."
    this.show(found, words)


@command(local)
def misbehave(
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed makes the same choices.")] = 1,
    off: Annotated[bool, typer.Option("--off", help="Behave well again.")] = False,
) -> None:
    """Make its EC2 as bad as AWS can be: listings lag and go backwards, instances end slowly, spot fleets fail."""
    from bakery.local import control

    control.misbehave(this.settings(local=True), None if off else seed)
    status()


@command(local)
def env(account: Annotated[str | None, typer.Option(metavar="ID", help="Be another account.")] = None) -> None:
    """Print the variables that point any AWS client at it: eval "$(bakery local env)"."""
    from bakery.local import control

    variables = control.up(this.settings(local=True, local_account=account)).variables()
    lines = [f"unset {name}" for name in _CONFLICTING if name in os.environ]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    this.show_unmasked(variables, "\n".join(lines))


@command(local)
def down() -> None:
    """Stop it and its instances. Images and all else that it stores stay."""
    from bakery.local import control

    control.down(this.settings(local=True))
    status()


@command(local)
def reset(yes: Yes = False) -> None:
    """Stop it, and delete all that it stores."""
    from bakery.local import control

    settings = this.settings(local=True)
    confirm(f"Delete every image and instance of the local cloud in {settings.home}?", yes)
    control.reset(settings)
    this.show(control.status(settings), "The local cloud is stopped, and all that it stored is deleted.")
