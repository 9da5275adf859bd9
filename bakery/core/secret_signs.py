"""How a secret that nobody declared is recognised: by its name, or by its shape."""

import functools
import re
from collections.abc import Iterator

MASK = "[redacted]"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r".*(secret|token|password|passwd|passphrase|credential|(api|access|private|license|secret)key)s?"
    r"|(db|pg|ssh)?pass|creds|pat|bearer|authorization"
)
# These say so only at the end of a longer name, as in `wandb_key` and `MYSQL_PWD`.
_LAST_WORDS = ("key", "keys", "pwd", "pw", "auth")
_SECRET_KEYS = ("api", "access", "private", "license")
# After these words, a key or a token is no secret: `ssh_public_key`, `sort_key`, `max_tokens`.
_HARMLESS_BEFORE = re.compile(
    r"public|pub|authorized|host|ssh|gpg|apt|rpm|repo|kms|tag|sort|primary|partition|cache|object|config"
    r"|model|artifact|checkpoint|dataset|max|min|num|n|new|total|pad|eos|bos|special|forward|backward|first|second"
)
# Nor is what is said about one: `token_file`.
_HARMLESS_AFTER = re.compile(
    r"(file|path|url|name|dir).*|arn|region|helper|type|ttl|count|length|limit|per|through|rate"
)
# A language model's tokens.
_OF_A_MODEL = ("pad", "eos", "bos", "unk", "sep", "cls", "mask", "first", "next", "per")
_COUNT = re.compile(r"\d[\d_,]{0,18}[kKMBT]?")
_MEASUREMENT = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?[a-z%/]{0,5}")

# A user name may hold an @, and a password that nobody escaped a slash. `host:8080/a@b` is no password.
_CREDENTIALS = re.compile(r"""(?<=://)(?:[^/\s'"]+|[^/\s'":]+:(?!\d*/)[^\s'"@]+)(?=@)""")
_REFERENCE = re.compile(r"\$\{\w+\}")
_PARAMETER = re.compile(r"""(?<=[?&;])([\w.-]{1,60}=)([^&\s'"]+)""")
_SECRET_PARAMETER = re.compile(r"sig|key|auth|jwt|[\w-]*signature", re.IGNORECASE)
_ASSIGNED_NAME = re.compile(r"(?<![\w.-])[\w.-]{1,80}+=")
_VALUE = re.compile(r"""(['"])?((?(1)[^'"\n]+|[^\s&'"]+))""")
_NO_SECRET = re.compile(r"\$[{(A-Za-z_].*|[=`{<].*|true|false|none|null|yes|no|ok|fail|\d{1,3}", re.IGNORECASE)
_TOKEN = re.compile(
    r"\b(?:(?:AKIA|ASIA)[0-9A-Z]{16}\b|(?:hf_|gh[pousr]_)[A-Za-z0-9]{30,}|github_pat_\w{30,}"
    r"|(?:glpat-|nvapi-|pypi-AgE|xox[abpr]-)[\w-]{20,})"
    r"|(?<=Authorization: Bearer )[\w.~+/=-]{6,}|(?<=Authorization: Basic )[\w+/=]{6,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,-]{40,}?-----END [A-Z ]*PRIVATE KEY-----"
)
# Nothing inside such a file need show that it is a secret.
_SECRET_FILE = re.compile(
    r"(^|/)(\.?(netrc|pgpass|htpasswd|npmrc|pypirc|env(\.[^/]*)?)|g?shadow|id_\w+|[^/]*\.(key|pem|env|keytab))$"
    r"|(^|/)\.(ssh|aws|gnupg|docker|kube)/"
)


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a name, such as `hfToken`, `db_pass` or `PGPASSWORD`, says that its value is secret."""
    words = [word.lower() for word in _WORD.findall(name)]
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if _HARMLESS_AFTER.fullmatch(after):
            continue
        if word in ("tokens", "pass") and _HARMLESS_BEFORE.fullmatch(before):
            continue
        if word == "token" and before in _OF_A_MODEL:
            continue
        if _SECRET_WORD.fullmatch(word) or (word in ("key", "keys") and before in _SECRET_KEYS):
            return True
        if word in _LAST_WORDS and before and not after and not _HARMLESS_BEFORE.fullmatch(before):
            return True
    return False


def is_secret(name: str, value: object) -> bool:
    """As `is_secret_name`, but a figure about tokens, such as `train_tokens=52000` or `token_acc=0.9`, is none."""
    if not is_secret_name(name):
        return False
    figure = str(value).rstrip(",;)|")
    if "tokens" in name.lower() and _COUNT.fullmatch(figure):
        return False
    return not ("token" in name.lower() and _MEASUREMENT.fullmatch(figure))


def is_secret_file(path: str) -> bool:
    """Whether a file's name or folder says that it is a secret."""
    return bool(_SECRET_FILE.search(path)) or any(map(is_secret_name, path.split("/")))


def mask(text: str) -> str:
    """The text without URLs' credentials, well-known kinds of tokens, and the value in `SECRET_NAME=VALUE`.

    A reference such as `${TOKEN}` is no secret, and stays.
    """
    if "://" in text:
        text = _CREDENTIALS.sub(lambda found: MASK if _is_credential(found) else found[0], text)
    if "=" in text:
        text = _PARAMETER.sub(lambda found: found[1] + MASK if _is_secret_parameter(found) else found[0], text)
        text = _mask_assignments(text)
    return _TOKEN.sub(MASK, text)


def secrets_in_url(text: str) -> Iterator[str]:
    """The passwords and tokens of the URLs in a text, which a program may also print by themselves."""
    if "://" not in text:
        return
    for found in _CREDENTIALS.finditer(text):
        if _is_credential(found):
            yield found[0].partition(":")[2] or found[0]
    for found in _PARAMETER.finditer(text):
        if _is_secret_parameter(found):
            yield found[2]


def _is_credential(found: re.Match[str]) -> bool:
    user, _, password = found[0].partition(":")
    if password:
        return not _REFERENCE.fullmatch(password)
    is_login_name = found.string.endswith("ssh://", 0, found.start())  # elsewhere, a name alone is a token
    return not (is_login_name or _REFERENCE.fullmatch(user))


def _is_secret_parameter(found: re.Match[str]) -> bool:
    name = found[1].removesuffix("=")
    return bool(_SECRET_PARAMETER.fullmatch(name) or is_secret_name(name)) and not _REFERENCE.fullmatch(found[2])


def _mask_assignments(text: str) -> str:
    """Names are found first, since one may stand inside another's value, as in `--env=HF_TOKEN=x`."""
    pieces = []
    end = 0
    for name in _ASSIGNED_NAME.finditer(text):
        if name.start() < end or not is_secret_name(name[0]):
            continue
        value = _VALUE.match(text, name.end())
        if not value or _NO_SECRET.fullmatch(value[2]) or value[2].startswith(MASK):
            continue
        if is_secret(name[0], value[2]):
            pieces += [text[end : value.start(2)], MASK]
            end = value.end(2)
    return "".join(pieces) + text[end:]
