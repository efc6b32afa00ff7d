"""`ctx.stream`: the job's text, and who wrote which part, so that a step that runs again can take its own back."""

from passoff.errors import Misuse
from passoff.running import Current
from passoff.runtime.failures import printable
from passoff.runtime.journal import Journal
from passoff.store import text as stored

MOST_CHARACTERS = 4_000_000
HANDLER = "-"
"""The author of what is streamed outside steps."""

_LONGEST_PIECE = 16_000


def author_of(step: Current | None) -> str:
    return step.key[:10] if step else HANDLER


class Text:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._parts: list[tuple[str, str]] = []
        self._authors: set[str] = set()
        self._length = self._written = 0
        self._of_the_handler, self._replayed = "", 0

    @property
    def has_authors(self) -> bool:
        return bool(self._authors)

    async def load(self, count: int) -> None:
        done = 0
        while done < count and (page := (await self._journal.write(stored.read_own(done)))["pieces"]):
            done += len(page)
            for piece in page:
                self._apply(*stored.parse(piece))
        self._of_the_handler = "".join(text for author, text in self._parts if author == HANDLER)

    def add(self, author: str, given: object) -> None:
        if not isinstance(given, str):
            raise Misuse(f"ctx.stream takes text, and not a {type(given).__name__}.")
        text = self._journal.secrets.hide(printable(given))
        with self._journal.lock:
            if author == HANDLER and self._replayed < len(self._of_the_handler):
                if self._of_the_handler.startswith(text, self._replayed):
                    self._replayed += len(text)
                    return
                self.trim()
            if self._written + len(text) > MOST_CHARACTERS:
                raise Misuse(f"A job can stream {MOST_CHARACTERS:,} characters. Use ctx.save for more.")
            for start in range(0, len(text), _LONGEST_PIECE):
                self._write(self._length, author, text[start : start + _LONGEST_PIECE])

    def trim(self) -> None:
        """Takes back what the handler streamed on an earlier attempt, and has not on this one."""
        if self._replayed < len(self._of_the_handler):
            self._of_the_handler = ""
            self.take_back(HANDLER, keep=self._replayed)

    def take_back(self, author: str, keep: int = 0) -> None:
        """All but its first `keep` characters. What others have written since moves up."""
        with self._journal.lock:
            at, cut, after = 0, None, []
            for whose, text in self._parts if author in self._authors else ():
                if cut is not None and whose != author:
                    after.append((whose, text))
                elif cut is None and whose == author and len(text) > keep:
                    cut = at + keep
                at, keep = at + len(text), keep - len(text) * (whose == author)
            if cut is not None:
                self._write(cut, author, "")
                for whose, text in after:
                    self._write(self._length, whose, text)

    def _write(self, at: int, author: str, text: str) -> None:
        self._apply(at, author, text)
        self._journal.add_text(at, author, text)

    def _apply(self, at: int, author: str, text: str) -> None:
        while self._length > at:
            whose, last = self._parts.pop()
            self._length -= len(last)
            if self._length < at:
                self._parts.append((whose, last[: at - self._length]))
                self._length = at
        self._parts.append((author, text))
        self._authors.add(author)
        self._length, self._written = self._length + len(text), self._written + len(text)
