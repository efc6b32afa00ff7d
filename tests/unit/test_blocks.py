"""What the bytecode says of where a call stands, against what its source says. It needs only the standard library."""

import random
import sys
import textwrap

from passoff.runtime import blocks

CLAUSES = {
    "except ValueError:": False,
    "except (KeyError, OSError) as error:": False,
    "except Exception as error:": False,
    "except BaseException:": True,
    "except (KeyError, BaseException) as error:": True,
    "except:": True,
    "except KeyError:\n    pass\nexcept:": True,
}


class Manager:
    def __enter__(self): ...

    def __exit__(self, *_): ...

    async def __aenter__(self): ...

    async def __aexit__(self, *_): ...


def block(chance, depth, is_async, guarded, in_cleanup):
    """Source in which each call of `probe` is given the answers that it should find."""

    def inner(guarded=guarded, in_cleanup=in_cleanup):
        return textwrap.indent(block(chance, depth - 1, is_async, guarded, in_cleanup), "    ")

    probe = f"{'await async_' * is_async}probe({guarded or in_cleanup}, {in_cleanup})"
    kind = chance.choice(["with", "finally", "except", "loop", "comprehension", "group"]) if depth else None
    if kind == "with":
        body = f"{'async ' * (is_async and chance.random() < 0.5)}with Manager():\n{inner(guarded=True)}"
    elif kind == "finally":
        body = f"try:\n{inner(guarded=True)}\nfinally:\n{inner(in_cleanup=True)}"
    elif kind == "except":
        clause, catches_all = chance.choice(list(CLAUSES.items()))
        handler = inner(in_cleanup=in_cleanup or catches_all)
        body = f"try:\n{inner(guarded=guarded or catches_all)}\n    raise ValueError\n{clause}\n{handler}"
        body = f"try:\n{textwrap.indent(body, '    ')}\nexcept ValueError:\n    pass"
    elif kind == "group":
        body = f"try:\n{inner()}\nexcept* KeyError:\n    pass"
    elif kind == "loop":
        body = f"for _ in range(2):\n{inner()}"
    else:
        body = f"[{probe} for _ in range(1)]" if kind else "pass"
    return f"{probe}\n{body}\n{probe}"


def test_generated_code_is_read_as_it_was_written():
    seen = set()

    def probe(guarded, in_cleanup):
        frame, frames = sys._getframe(1), []
        while frame.f_code.co_filename != "<generated>":
            frame = frame.f_back
        while frame.f_code.co_filename == "<generated>":
            frames.append(frame)
            frame = frame.f_back
        found = any(map(blocks.is_guarded, frames)), any(map(blocks.is_in_cleanup, frames))
        if found != (guarded, in_cleanup):
            wrong.append((frames[0].f_lineno, found))
        seen.add(found)

    async def async_probe(*answers):
        probe(*answers)

    for seed in range(200):
        is_async, wrong = seed % 2 == 1, []
        body = textwrap.indent(block(random.Random(seed), 3, is_async, False, False), "    ")
        source = f"{'async ' * is_async}def handler():\n{body}"
        scope = {"probe": probe, "async_probe": async_probe, "Manager": Manager}
        exec(compile(source, "<generated>", "exec"), scope)
        if coroutine := scope["handler"]():
            next(coroutine.__await__(), None)
        assert not wrong, source
    assert seen == {(False, False), (True, False), (True, True)}


def is_caller_guarded():
    return blocks.is_guarded(sys._getframe(1))


def test_a_catch_all_is_known_by_another_name():
    def attempt(errors):
        try:
            return is_caller_guarded()
        except errors:
            raise

    assert [attempt(KeyError), attempt(BaseException), attempt((KeyError, BaseException))] == [False, True, True]


def lines():
    with Manager():
        yield 1


def numbers():
    yield 1


def test_a_generator_with_cleanup_guards_the_loop_that_reads_it():
    def reads_lines():
        for _ in lines():
            return is_caller_guarded()

    def reads_numbers():
        for _ in numbers():
            return is_caller_guarded()

    assert (reads_lines(), reads_numbers()) == (True, False)
