from passoff import WaitTimeout, function
from tests.support.ledger import mark


def said(what: str) -> None:
    mark("wait", saw=what)


@function(steps=1)
def doubled(form: dict, ctx) -> str:
    return ctx.step("Doubling", lambda: form["word"] * 2)


@function(steps=3)
def waiting(form: dict, ctx):
    ctx.step("Beginning", int)
    try:
        word = ctx.wait_for("go", timeout=form["timeout"])["word"]
    except WaitTimeout:
        word = "nobody"
    said(word)
    ctx.step("Speaking", lambda: [ctx.stream(letter) for letter in word])
    return ctx.call("Calling", doubled, {"word": word})
