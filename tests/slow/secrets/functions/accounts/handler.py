import hashlib

from pydantic import BaseModel, Field, SecretStr

from passoff import Context, function
from tests.support.ledger import is_open, mark


class Card(BaseModel):
    number: SecretStr


class Signup(BaseModel, validate_by_name=True):
    email: str = "ada@example.com"
    password: str = ""
    pin: SecretStr | None = Field(None, alias="PIN")
    cards: list[Card] = []
    essay: str = ""
    needs: str = ""


def seen(*secrets: str) -> str:
    """The test can tell from this that the handler got them."""
    return hashlib.sha256(" ".join(secrets).encode()).hexdigest()


def connection_string(user: str, word: str) -> str:
    return f"user={user} pw={word}"


def shout(text: str) -> str:
    return f"{text}!"


def log_in(word: str) -> None:
    raise PermissionError(f"Refused {word!r}")


@function(public=True, dedupe=600)
def signup(form: Signup, ctx: Context) -> str:
    pin = form.pin.get_secret_value() if form.pin else ""
    return seen(*filter(None, [form.password, pin, *(card.number.get_secret_value() for card in form.cards)]))


@function(public=True)
def webhook(form: dict) -> str:
    return seen(form["user"]["Password"])


@function
def child(form: dict) -> str:
    return seen(form["word"])


@function(on_end=lambda outcome: mark(seen(outcome.form.password)))
def careless(form: Signup, ctx: Context) -> dict:
    """Passes its password through all that Passoff records."""
    word = form.password
    ctx.log.warning("Signing up with %s", word)
    text = ctx.step("Joining", connection_string, form.email, word)
    ctx.step("Measuring", len, word[::-1])
    ctx.progress(message=f"Using {word}")
    shouted = ctx.map("Shouting", shout, [word, "other"])
    try:
        ctx.step("Logging in", log_in, word)
    except PermissionError as error:
        refusal = str(error)
    ctx.sleep("Pausing", 1.2)
    children = [ctx.submit("Typed", "signup", {"password": word}), ctx.submit("Untyped", child, {"word": word})]
    if not is_open(form.needs):
        raise ValueError(f"Cannot use {word}")
    return {"seen": seen(text, *shouted, refusal), "children": children}
