"""Makes the data folder anew with the released program: `python -m tests.released.record PATH/TO/bin/bakery`.

It bakes six images on the local cloud, so it needs root and takes some minutes.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.released import compare, history, state, steps
from tests.released.user import INTERFACE, User


def record_state(user):
    try:
        history.live_through(user)
        state.save(user)
    finally:
        state.remove_cloud(user)


def record_answers(top, program):
    """The released program takes the steps on the saved state, just as today's will."""
    with state.laid_out(User(top / "registry", program)) as user:
        answers = steps.take(user, steps.READING + steps.CHANGING)
    with state.laid_out(User(top / "instances", program), bootable=True) as user:
        answers |= steps.take(user, steps.BOOTING)

    lines = []
    for step in steps.ALL:
        answer = answers[step.name]
        if answer.exit_code != step.exit_code:
            sys.exit(f"The step '{step.name}' exited {answer.exit_code}, not {step.exit_code}.\n{answer.errors}")
        lines.append(json.dumps([step.name, compare.without_free_values(answer.printed, step.free.split())]))
    steps.ANSWERS.write_text("\n".join(lines) + "\n")


def record_interface(user):
    user.copy_project()
    INTERFACE.write_text(json.dumps(user.interface(), indent=1) + "\n")


def main(program):
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        record_interface(User(top / "interface", program))
        record_state(User(top / "history", program))
        record_answers(top, program)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
