import pytest

from bakery.core import redact


def test_a_value_under_a_secrets_name_is_masked():
    assert redact.data({"hf_token": 1234, "token_file": "/x"}) == {"hf_token": "[redacted]", "token_file": "/x"}


def test_a_remembered_value_is_masked():
    redact.remember("hunter2hunter2")
    assert redact.data({"log": "it is hunter2hunter2"}) == {"log": "it is [redacted]"}


def test_a_urls_password_and_signature_are_masked():
    masked = redact.text("https://me:pw@host/x?X-Amz-Signature=f00&a=1")
    assert masked == "https://[redacted]@host/x?X-Amz-Signature=[redacted]&a=1"


@pytest.mark.parametrize("name", ["sig", "Signature", "X-Goog-Signature", "token", "private_token", "access_token"])
def test_other_clouds_signatures_and_tokens_in_a_url_are_masked(name):
    assert redact.text(f"https://host/x?a=1&{name}=f00&b=2") == f"https://host/x?a=1&{name}=[redacted]&b=2"


def test_an_entry_is_no_secret_for_its_name():
    entry = {"version": "1.0", "password": "hunter2"}
    assert redact.entries({"vault_token": entry}) == {"vault_token": {"version": "1.0", "password": "[redacted]"}}
