"""What a secret in a file looks like."""

from __future__ import annotations

import re

_PEM_HEADER = rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
# The header ends its line, or the key follows on the same one, as in JSON. Programs that read keys hold it bare.
_PRIVATE_KEY = re.compile(_PEM_HEADER + rb"(?:[ \t]*\r?\n(?!\0)|(?:\\+[rn]| )+(?:[A-Za-z0-9+/]{60}|Proc-Type))")
# Each pattern starts with fixed text, which makes the search many times faster.
_CONTENTS = (
    ("a private key", _PRIVATE_KEY),
    ("a private key", re.compile(rb"PuTTY-User-Key-File-\d: ")),
    ("a token", re.compile(rb"hf_(?<!\whf_)[A-Za-z0-9]{34}\b")),
    ("a token", re.compile(rb"gh(?<!\wgh)[pousr]_[A-Za-z0-9]{36}\b")),
    ("a token", re.compile(rb"github_pat_\w{82}\b")),
    ("a token", re.compile(rb"WANDB_API_KEY\W{1,5}\w{40}")),
)
_AWS_SECRET = re.compile(rb"aws_secret_access_key\W{1,5}[a-z0-9/+]{40}")
# A value that is written out: not empty, and no variable, path or placeholder in brackets.
_VALUE = rb"""[ \t]*["']?[^\s"'$/<{%`]"""
# Files whose credentials have no shape of their own, by the end of their path.
_BY_PATH = {
    r"/\.aws/credentials": rb"aws_secret_access_key",
    r"/(\.netrc|apt/auth\.conf|apt/auth\.conf\.d/[^/]+)": rb"password\s+\S",
    r"/\.git-credentials": rb"://",
    r"/(\.docker/config|containers/auth)\.json": rb'"auth"\s*:\s*"[^"]',
    r"/\.pypirc": rb"password\s*[=:]",
    r"/\.?npmrc": rb"(_authToken|_auth|_password)[ \t]*=" + _VALUE,
    r"/huggingface/token": rb"\S",
    r"/\.pgpass": rb"(?m)^[^#\n]*:\S",
    r"/(\.my\.cnf|\.s3cfg|yum\.conf|dnf\.conf|[^/]+\.repo)": rb"(?m)^[ \t]*(\w*password|secret_key)[ \t]*=" + _VALUE,
    # A token in place of the user's name, or in the path as anaconda.org takes it.
    r"/(pip\.conf|uv\.toml|\.?condarc|\.?mambarc)": rb"(?m)^[^#;\n]*(://[\w.~%+=-]{20,}:?@|/t/[\w-]{16,}/)",
    r"/(etc/environment|etc/profile\.d/[^/]+|\.env|\.bashrc|\.bash_profile|\.profile|\.zshrc)": (
        rb"(?m)^[ \t]*(export )?\w*(PASSWORD|_TOKEN|_SECRET|API_KEY)=" + _VALUE + rb"\S{7}"
    ),
}
_CREDENTIALS = [(re.compile(rf"{ending}\Z"), re.compile(pattern)) for ending, pattern in _BY_PATH.items()]

# The user's name may be an e-mail address. What is made of a variable, a format or a mask is no password.
_URL_PASSWORD = re.compile(rb"""://[\w.~%+@!$-]{0,200}:(?P<password>[^\s/"'`<>\[\]{}\\\0]{1,2000})@[\w\[]""")
_NO_VALUE = re.compile(rb"\$.*|%(\(\w+\))?s|%\w+%|\*+|\.+|x{3,}", re.IGNORECASE)
_PLACEHOLDER = re.compile(rb"(my|your)?[_-]?(p|pw|pwd|pass|passwd|password|secret|token|bar)\d?", re.IGNORECASE)
_SETTINGS = re.compile(r"^/etc/|/\.[^/]+$|/\.config/|\.(conf|cfg|ini|env|list|repo|toml)$")


def of(path: str, content: bytes) -> str | None:
    """The kind of secret that a file holds, if any."""
    if any(ending.search(path) and pattern.search(content) for ending, pattern in _CREDENTIALS):
        return "credentials"
    for kind, pattern in _CONTENTS:
        if pattern.search(content):
            return kind
    if _AWS_SECRET.search(content.lower()):
        return "an AWS secret"
    if any(_is_real(path, content, url) for url in _URL_PASSWORD.finditer(content)):
        return "a password in a URL"
    return None


def _is_real(path: str, content: bytes, url: re.Match[bytes]) -> bool:
    """Manuals and comments write `user:password@`. In a setting that is in force, even that is a password."""
    if _NO_VALUE.fullmatch(url["password"]):
        return False
    if not _PLACEHOLDER.fullmatch(url["password"]):
        return True
    line = content[content.rfind(b"\n", 0, url.start()) + 1 : url.start()]
    return bool(_SETTINGS.search(path)) and not line.lstrip().startswith((b"#", b";", b"//"))
