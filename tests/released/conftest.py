import pytest

pytest.register_assert_rewrite("tests.released.steps", "tests.released.user")
