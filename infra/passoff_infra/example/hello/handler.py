import time

from pydantic import BaseModel

from passoff import Context, function


class Hello(BaseModel):
    name: str


def slow_greeting(word: str, name: str) -> str:
    time.sleep(0.5)  # Your slow call goes here.
    return f"{word}, {name}!"


@function(public=True, steps=3)
def hello(form: Hello, ctx: Context) -> dict[str, list[str]]:
    """Greet someone in three languages, slowly."""
    words = ["Hello", "Hola", "Bonjour"]
    return {"greetings": [ctx.step(f"Saying {word}", slow_greeting, word, form.name) for word in words]}
