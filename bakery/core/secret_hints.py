"""Whether a user's file may hold a secret. If so, the record keeps no text of it, and `diff` shows none."""

import re

from bakery.core import redact

# A value that comes from elsewhere: Jinja's, or a shell variable. The patterns below see a NUL in its place.
_REFERENCE = re.compile(r"\{\{[^{}]*\}\}|\$\{?[A-Za-z_]\w*\}?")
_WRITTEN_OUT = r"""["']?[^\s\0"'=:>]"""

_SECRET_WORD = (
    r"passw(?:or)?d|passphrase|(?<!\bby)(?<!proxy_)pass\b|_pwd|\bpsk|secret|token(?!i[sz])|bearer|credential"
    r"|(?<!\bx)auth(?!ors?\b|orized)|(?:api|access|private|license|activation)[_-]?key"
)
_SEPARATOR = r"""[ \t]*[=:>][ \t]*(?:\r?\n[ \t]+)?|[ \t]+"""
_SWITCH = r"""["']?(?:yes|no|true|false)["']?[ \t\r]*$"""
_SAME_LINE = r"[^\n]{0,300}"

_SIGNS = (
    # Such a word anywhere in a name, and then a value of any length, on its line or the next.
    rf"""(?:{_SECRET_WORD})[\w.-]{{0,40}}["']?(?:{_SEPARATOR})(?!{_SWITCH}){_WRITTEN_OUT}""",
    r"\bno_log\b",
    r"\s(-u|--user)[ =]?[^\s:]+:[^\s\0]",
    # Programs that take a password or a key without calling it one.
    rf"\b(login|mysql\w*|mariadb|useradd|usermod)\b{_SAME_LINE}\s-p ?{_WRITTEN_OUT}",
    rf"\bredis-cli\b{_SAME_LINE}\s-a {_WRITTEN_OUT}",
    rf"\b(wandb login|pro attach)( +--[\w-]+)* +(?!-){_WRITTEN_OUT}",
    # A text on its way to a program that reads a password, or to a file that is named like a secret.
    rf"""[^\s\0"']["']? *\|{_SAME_LINE}(chpasswd|-stdin)""",
    rf"""[^\s\0"'>]["']? *>>? *["']?[\w\0./~-]{{0,100}}({_SECRET_WORD}|\.key\b)""",
)
_SIGN = re.compile("|".join(_SIGNS), re.IGNORECASE | re.MULTILINE)
# A password's hash, a JSON web token, a model provider's key, and the address of a webhook.
_SHAPE = re.compile(
    r"\$(1|2[aby]|5|6|y)\$\S{16}|(?<![\w-])eyJ[\w-]+\.eyJ|\bsk-[\w-]{20}|(//hooks\.|/webhook)\S{0,100}/[\w-]{16}"
)


def may_hold_secret(text: str) -> bool:
    """Whether anything hints at a secret. A false alarm costs only a text that is not kept, so this errs that way."""
    written_out = _REFERENCE.sub("\0", text).replace("\\\n", " ")
    return redact.holds_secret(text) or bool(_SHAPE.search(text) or _SIGN.search(written_out))
