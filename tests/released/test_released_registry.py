"""Today's code opens and changes what the released commit stored. No instance boots here."""

import pytest

from tests.released import state, steps
from tests.released.user import User

pytestmark = state.ONLY_ON_X86_64


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    with state.laid_out(User(tmp_path_factory.mktemp("registry"))) as created:
        yield created


@pytest.fixture(scope="module")
def released_lock(user):
    return (user.project / "bakery.lock").read_text()


@pytest.fixture(scope="module")
def answers(user, released_lock):
    return steps.take(user, steps.READING + steps.CHANGING)


@pytest.mark.parametrize("step", steps.READING + steps.CHANGING, ids=str)
def test_today_answers_as_the_release_did(answers, step):
    steps.require_as_released(step, answers[step.name])


@pytest.mark.usefixtures("answers")
def test_the_lock_is_not_rewritten(user, released_lock):
    assert (user.project / "bakery.lock").read_text() == released_lock


@pytest.mark.usefixtures("answers")
def test_the_report_shows_the_old_images_with_their_verdicts_and_history(user):
    page = (user.project / "report.html").read_text()
    for image in steps.released_answers()["images"]:
        assert image["ami_id"] in page
    assert "went over TCP sockets" in page
    assert "The first release" in page
