"""Script files get their inputs as variables."""

import subprocess

import pytest

from bakery.core import shell


def output_of(tmp_path, body, **inputs):
    path = tmp_path / "script.sh"
    path.write_text(f"#!/bin/bash\n{body}\n")
    return subprocess.check_output(["bash", "-c", shell.script(path, **inputs)], text=True)


@pytest.mark.parametrize("text", ["", "~", "two words", 'it\'s "$(id)" `id` \\ *', "two\nlines\n", "données"])
def test_text_stays_text(tmp_path, text):
    assert output_of(tmp_path, 'printf %s "$text"', text=text) == text


def test_a_bool_is_true_or_false(tmp_path):
    assert output_of(tmp_path, 'echo "$yes $no"', yes=True, no=False) == "true false\n"


def test_a_list_is_an_array(tmp_path):
    assert output_of(tmp_path, 'printf "<%s>" "${words[@]}"', words=["a b", "$c"]) == "<a b><$c>"


def test_the_first_line_still_names_the_interpreter(tmp_path):
    path = tmp_path / "script.sh"
    path.write_text("#!/bin/sh\necho $path\n")
    assert shell.script(path, path="x") == "#!/bin/sh\npath=x\necho $path\n"
