"""Random attempts that stream, die and are replayed, against a plain list of who wrote what."""

import random
import threading
from types import SimpleNamespace

import pytest

from passoff.errors import Misuse
from passoff.model.secrets import NO_SECRETS
from passoff.process.driving import drive
from passoff.runtime.text import HANDLER, MOST_CHARACTERS, Text
from passoff.store.text import fold


def attempt(pieces):
    async def write(action):
        return {"pieces": pieces[action.arguments[0] :][:3]}

    def add_text(*piece):
        pieces.append(" ".join(map(str, piece)))

    text = Text(SimpleNamespace(lock=threading.RLock(), secrets=NO_SECRETS, write=write, add_text=add_text))
    drive(text.load(len(pieces)))
    return text


@pytest.mark.parametrize("seed", range(40))
def test_every_reader_has_what_stands(seed):
    chance, pieces, standing, handlers = random.Random(seed), [], [], []
    text, shown, seen = attempt(pieces), "", 0
    for _ in range(150):
        move, author = chance.random(), chance.choice([HANDLER, "a", "b", "c"])
        if move < 0.7:
            text.add(author, word := "".join(chance.choices("xy 🙂\n", k=chance.randrange(4))))
            standing.append((author, word))
            handlers += [word] * (author == HANDLER)
        elif move < 0.8 and author != HANDLER:
            text.take_back(author)
            standing = [part for part in standing if part[0] != author]
        elif move < 0.9:
            text = attempt(pieces)
            for word in handlers:
                text.add(HANDLER, word)
        elif change := fold(pieces[seen:]):
            shown, seen = shown[: change["at"]] + change["text"], len(pieces)
            assert shown == "".join(word for _, word in standing)


def test_a_handler_that_says_something_else_on_replay_replaces_its_own_words():
    first = attempt(pieces := [])
    for author, word in [(HANDLER, "Hello "), (HANDLER, "at 9. "), ("step", "Done.")]:
        first.add(author, word)
    second = attempt(pieces)
    second.add(HANDLER, "Hello ")
    second.add(HANDLER, "at 10.")
    assert fold(pieces)["text"] == "Hello Done.at 10."


@pytest.mark.parametrize("wrong", [b"bytes", None, "x" * (MOST_CHARACTERS + 1)], ids=["bytes", "none", "too long"])
def test_what_cannot_be_streamed_is_refused(wrong):
    with pytest.raises(Misuse):
        attempt([]).add(HANDLER, wrong)
