"""What a secret in a file looks like."""

from __future__ import annotations

import re

_PEM_HEADER = rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
# The key must follow, since programs that read keys and tables of file types hold the header alone.
_KEY_ON_NEXT_LINE = rb"[ \t]*\r?\n[^A-Za-z0-9+/\0]{0,80}(?:[A-Za-z0-9+/]{16}|[A-Za-z-]+: )"
_KEY_ON_SAME_LINE = rb"(?:\\+[rn]| )+(?:[A-Za-z0-9+/]{60}|Proc-Type)"  # as in JSON
_PRIVATE_KEY = re.compile(_PEM_HEADER + b"(?:" + _KEY_ON_NEXT_LINE + b"|" + _KEY_ON_SAME_LINE + b")")
# Each pattern starts with fixed text, which makes the search many times faster.
_CONTENTS = (
    ("a private key", _PRIVATE_KEY),
    ("a private key", re.compile(rb"PuTTY-User-Key-File-\d: ")),
    # In a kubeconfig. The value is a PEM file in base64.
    ("a private key", re.compile(rb"client-key-data\W{1,5}LS0tLS1CRUdJTi[A-Za-z0-9+/]{60}")),
    ("a token", re.compile(rb"hf_(?<!\whf_)[A-Za-z0-9]{34}\b")),
    ("a token", re.compile(rb"gh(?<!\wgh)[pousr]_[A-Za-z0-9]{36}\b")),
    ("a token", re.compile(rb"github_pat_\w{82}\b")),
    ("a token", re.compile(rb"glpat-(?<!\wglpat-)(?=[\w-]{0,19}[A-Z0-9])(?![xX0]{8})[\w-]{20}")),
    ("a token", re.compile(rb"WANDB_API_KEY\W{1,5}\w{40}")),
)
_AWS_SECRET = re.compile(rb"aws_secret_access_key\W{1,5}[a-z0-9/+]{40}")
# A value that is written out: not empty, and no variable, path or placeholder in brackets.
_VALUE = rb"""[ \t]*["']?[^\s"'$/<{%`]"""
_ASSIGNED = rb"\w*(PASSWORD|_TOKEN|_SECRET|API_KEY)=(?![\"']?(?i:your|change.?me|x{4}))" + _VALUE + rb"\S{7}"
_PROFILES = (
    r"/etc/(environment|profile|bash\.bashrc|bashrc|(profile|environment)\.d/[^/]+)"
    r"|/(\.|etc/|etc/zsh/)(zshrc|zshenv|zprofile|zlogin)|/\.(bashrc|bash_profile|bash_login|profile|envrc)"
    r"|/\.env(\.(?![^/]*(example|sample|template|dist|test|default))[^/]+)?"
)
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
    # A token in place of the user's name, or in the path as conda's channels take it.
    r"/(pip\.conf|uv\.toml|\.?condarc|\.?mambarc)": rb"(?m)^[^#;\n]*(://[\w.~%+=-]{20,}:?@|/t/[\w-]{16,}/)",
    r"/(\.git/config|\.gitconfig|etc/gitconfig)": rb"(?m)^[^#;\n]*https?://(gl[a-z]+-[\w.-]{16,}|[a-z0-9]{40,}):?@",
    f"({_PROFILES})": rb"(?m)^[ \t]*(export[ \t]+)?" + _ASSIGNED,
    r"/systemd/.+\.(service|conf)": rb"""(?m)^[ \t]*(Default)?Environment=(.*[ \t])?["']?""" + _ASSIGNED,
}
_CREDENTIALS = [(re.compile(rf"{ending}\Z"), re.compile(pattern)) for ending, pattern in _BY_PATH.items()]

# The user's name may be an e-mail address. After a port, a slash starts the path.
_URL_PASSWORD = re.compile(
    rb"""://(?P<user>[\w.~%+@!$-]{0,200}):(?!(?:\d*|\$\w+)/)(?P<password>[^\s"'`<>\[\]{}\\\0]{1,2000}?)"""
    rb"@(?!sha\d+:)(?P<host>[\w\[][\w.-]*)"
)
# A variable, a format or a mask is no password. A variable's name is in one case, unlike `$ecretPass`.
_NO_VALUE = re.compile(rb"\$([A-Z_][A-Z0-9_]*|[a-z_]+|\d|\(.*)|%(\(\w+\))?s|%\w+%|\*+|\.+|[xX]{3,}")
_PLACEHOLDER = re.compile(
    rb"(my|your)?[_-]?(p|pw|pwd|pass|passwd|password|secret|token|bar)([_-]?here|\d)?", re.IGNORECASE
)
_SETTINGS = re.compile(r"^/etc/|/\.[^/]+$|/\.config/|\.(conf|cfg|ini|env|list|repo|toml)$")
# Source code and prose are full of made-up URLs, which nothing tells from real ones.
_SOURCE_OR_PROSE = re.compile(
    r"\.(py[ico]?|[cm]?[jt]sx?|map|go|rs|rb|java|php|p[lm]|pod|tcl|tm|[ch](pp)?|cc|md|mdx|rst|adoc|html?|ipynb)$"
    r"|/(README|CHANGE|HISTORY|NEWS|METADATA|PKG-INFO)[^/]*$|/(docs?|man)/|[.-](example|sample|template)$"
)


def of(path: str, content: bytes) -> str | None:
    """The kind of secret that a file holds, if any."""
    if any(ending.search(path) and pattern.search(content) for ending, pattern in _CREDENTIALS):
        return "credentials"
    for kind, pattern in _CONTENTS:
        if pattern.search(content):
            return kind
    if _AWS_SECRET.search(content.lower()):
        return "an AWS secret"
    if _SOURCE_OR_PROSE.search(path) and not path.startswith("/etc/"):
        return None
    if any(_is_real(path, content, url) for url in _URL_PASSWORD.finditer(content)):
        return "a password in a URL"
    return None


def _is_real(path: str, content: bytes, url: re.Match[bytes]) -> bool:
    """Manuals and comments write `user:password@`. In a setting that is in force, even that is a password."""
    if _NO_VALUE.fullmatch(url["password"]):
        return False
    is_default = url["password"] == url["user"]  # as in `guest:guest`
    if is_default and url["host"] in (b"localhost", b"127.0.0.1"):
        return False
    if b"/" in url["password"] and not _SETTINGS.search(path):
        return False
    if not is_default and not _PLACEHOLDER.fullmatch(url["password"]):
        return True
    line = content[content.rfind(b"\n", 0, url.start()) + 1 : url.start()]
    return bool(_SETTINGS.search(path)) and not line.lstrip().startswith((b"#", b";", b"//"))
