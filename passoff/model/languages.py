"""The name of a language, as `@function` and `PASSOFF_LANGUAGE` take it."""


def language_code(given: str) -> str:
    """`de-AT`, `DE_at` and `de_AT.UTF-8` all give `de_AT`."""
    if given == "en":
        return given
    # Only here, so that a worker carries Babel only if a function names a language.
    from babel import Locale, UnknownLocaleError

    try:
        return str(Locale.parse(given.strip().replace("-", "_")))
    except (ValueError, UnknownLocaleError):
        raise ValueError("it is a language's code, such as de or pt-BR") from None
