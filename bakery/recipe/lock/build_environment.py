"""The variables that uv gets. It hands them on to the setup.py of packages, which is other people's code."""

import os
import re

from bakery.core import secret_signs

# What it takes to run programs, and to reach an index or a repository.
_NEEDED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TMPDIR|XDG_\w+|LD_LIBRARY_PATH|DEVELOPER_DIR|SDKROOT|NETRC|SSH_AUTH_SOCK"
    r"|(?i:(https?|all|no)_proxy)|SSL_\w+|(CURL|REQUESTS)_CA_BUNDLE|PIP_CERT|GIT_\w+|UV_\w+"
)
# The builder's pip has none of this machine's indexes or limits, so the solver gets none either.
_CHOOSING = re.compile(
    r"UV_.*(INDEX|FIND_LINKS|CONSTRAINT|OVERRIDE|EXCLUDE|RESOLUTION|PRERELEASE|TORCH|BUILD|BINARY).*"
)


def variables() -> dict[str, str]:
    """Those of this process that uv needs: no AWS credential, no secret, and no setting of a build."""
    return {
        name: value
        for name, value in os.environ.items()
        if _NEEDED.fullmatch(name) and not _CHOOSING.fullmatch(name) and not secret_signs.is_secret_name(name)
    }
