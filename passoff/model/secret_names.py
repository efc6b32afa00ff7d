"""What a field's name says of its value, for storage, the pages and the dashboard alike."""

import re
from functools import lru_cache

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W\d_]+")
# "Password" in each language that has a catalog.
_PASSWORD = (
    r"passw(or)?[dt](?! ?less)|passphrase|passcode|kennwort|mot ?de ?passe|contrase[nñ]a|\bsenha\b|palavra ?passe"
    r"|wachtwoord|パスワード|密码|密碼|كلمة (ال)?(مرور|سر)"
)
_SECRET = re.compile(
    rf"{_PASSWORD}|\b(secret|pwd)\b|^((user|db|admin|new|old) ?)?(pass|pw)$"
    r"|\b((access|api|auth|refresh) ?)?token$|\b(api|access|private) ?key$|\b(credentials?|jwt|cv[cv])$|^(pin|t?otp)$"
)
_KEY = re.compile(r'["\']([\w .-]{1,100}+)["\']\s*+:')
_DOUBTFUL = re.compile(
    r"passw|secret|token|credential|authori[sz]ation|cookie|signature|cardnumber|(api|access|private)key"
    r"|\b(pass|pw|keys?|pin|t?otp|cv[cv]|card|iban|ssn|auth|jwt|session)\b"
)


def has_secret_name(name: str) -> bool:
    """Its value gets a password box, is never written into a page, and is stored apart."""
    return _judge(name[-200:])[0]


def names_passwords(name: str) -> bool:
    """A list under it is a secret."""
    return name.lower().endswith(("password", "passwords"))


def packs_secret(text: str) -> bool:
    """Whether it is JSON, or meant to be, with a secret's name among its keys."""
    return text.lstrip()[:1] in ("{", "[") and any(map(has_secret_name, _KEY.findall(text)))


def has_doubtful_name(name: str) -> bool:
    """It is secret, or may be, so the dashboard masks it."""
    return _judge(name[-200:])[1]


@lru_cache(4096)
def _judge(name: str) -> tuple[bool, bool]:
    words = _WORD_BREAK.sub(" ", name).lower().strip()
    is_secret = _SECRET.search(words) is not None
    return is_secret, is_secret or _DOUBTFUL.search(words) is not None
