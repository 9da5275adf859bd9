"""Shows lines on bakery's terminal. What a task prints goes only to the log."""

from typing import Any

from ansible.plugins.action import ActionBase

# bakery shows the lines that start so (bakery/bake/transcript.py).
_LIVE = "|> "


class ActionModule(ActionBase):  # type: ignore[misc]
    """The task `upgrade_notes`, with the list `lines`."""

    _requires_connection = False

    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        for line in self._task.args["lines"]:
            self._display.display(_LIVE + line)
        return {"changed": False}
