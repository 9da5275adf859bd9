import os

import pytest

from bakery.local import host


@pytest.fixture(scope="session", autouse=True)
def instances_can_boot():
    if problems := host.endpoint_problems() + host.instance_problems():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(problems[0]))
