"""Every language has every message."""

import re
from datetime import UTC, datetime

import pytest

from passoff.model.checkup import read_error, write_error
from passoff.model.field_errors import DATE, DATE_AND_TIME
from passoff.model.messages import _, ngettext
from passoff.model.settings import BadSetting
from passoff_gateway.forms.dates import read_date, read_date_and_time
from passoff_gateway.language import SHIPPED, Languages, placeholders
from tests.support import messages
from tests.support.stack import ROOT

CODES = ["ar", "de", "es", "fr", "it", "ja", "nl", "pt", "zh"]


@pytest.fixture(scope="module")
def source():
    return [message for message in messages.in_source() if message.id]


def gaps(catalog, source):
    for wanted in source:
        found = catalog.get(wanted.id)
        forms = [] if not found or found.fuzzy else found.string if wanted.pluralizable else [found.string]
        if len(forms) != (catalog.num_plurals if wanted.pluralizable else 1) or not all(forms):
            yield f"No translation of {wanted.id!r}"
        needed = placeholders(wanted.id[1] if wanted.pluralizable else wanted.id)
        for n, form in enumerate(filter(None, forms)):
            # Arabic has words for none, one and two of a thing.
            spared = {"{count}", "{count:,}"} if len(forms) == 6 and n < 3 else set()
            if not needed - spared <= placeholders(form) <= needed:
                yield f"Other placeholders in {form!r}"


def test_the_template_has_the_messages_of_the_source(source):
    assert [message.id for message in messages.read(messages.TEMPLATE) if message.id] == [each.id for each in source]
    assert sorted(path.stem for path in SHIPPED.glob("*.po")) == CODES


@pytest.mark.parametrize("code", CODES)
def test_a_catalog_lacks_no_message_and_no_placeholder(code, source):
    assert [*gaps(messages.read(SHIPPED / f"{code}.po"), source)] == []


def test_a_missing_message_or_placeholder_is_found(source):
    catalog = messages.read(SHIPPED / "de.po")
    catalog.delete("Submit")
    catalog["Enter {limit} or more."].string = "Mehr."
    assert [*gaps(catalog, source)] == ["Other placeholders in 'Mehr.'", "No translation of 'Submit'"]


def test_no_template_has_words_of_its_own():
    for path in (ROOT / "gateway/passoff_gateway/pages/templates").iterdir():
        text = re.sub(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", "", path.read_text(), flags=re.S)
        assert not re.findall(r'aria-label="[^"]|[A-Za-z]', re.sub(r"<(?![^>]*aria-label=\"[^\"])[^>]*>", "", text)), (
            path
        )


@pytest.mark.parametrize("code", ["en", *CODES])
def test_the_date_that_a_message_gives_as_an_example_is_read(code):
    language = Languages(code).default
    day, moment = (re.search(r"[0-9][-0-9./T: ]+[0-9]", language.say(text))[0] for text in (DATE, DATE_AND_TIME))
    assert read_date(day, language.locale) == "2027-01-31"
    assert read_date_and_time(moment, language.locale) == "2027-01-31T09:30"


def test_plurals_numbers_and_times_follow_the_language():
    def behind(count):
        return ngettext("In line behind {count:,} other job.", "In line behind {count:,} other jobs.", count)

    german, arabic = Languages("de_AT").default, Languages("ar").default
    assert "1.234" in Languages("de").default.say(behind(1234))
    assert len({re.sub("[0-9]", "", arabic.say(behind(count))) for count in (1, 2, 3, 11)}) == 4
    assert "31.01.2027, 09:30:00 UTC" in german.say(
        _("Paused until {due}.", due=datetime(2027, 1, 31, 9, 30, tzinfo=UTC))
    )
    stored = write_error({"message": _("Enter {limit} or more.", limit=1500.5)})
    assert "1500,5" in german.say(read_error(stored)["message"])


def test_an_app_can_change_a_message_and_add_a_language(tmp_path):
    (tmp_path / "de.po").write_text('msgid "Submit"\nmsgstr "Bestellen"\n')
    (tmp_path / "en.po").write_text('\ufeffmsgid "Submit"\r\nmsgstr "Order"\r\n')
    (tmp_path / "sv.po").write_text('msgid "Enter {limit} or more."\nmsgstr "Ange {limit} eller mer på."\n')
    english, german, swedish = (Languages(code, tmp_path).default for code in ("en", "de_CH", "sv"))
    assert [each.gettext("Submit") for each in (english, german, swedish)] == ["Order", "Bestellen", "Submit"]
    assert german.gettext("Cancel") == "Abbrechen"
    assert swedish.gettext("Enter {limit} or more.", limit=1.5) == "Ange 1,5 eller mer på."


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("de.po", 'msgid "Error {status}"\nmsgstr "Fehler {Status}"', "no placeholder {Status}"),
        ("de.po", 'msgid "Submit"\nSenden', "gettext"),
        ("german.po", "", "named for its language"),
    ],
)
def test_a_mistake_in_an_apps_catalog_is_named_at_the_start(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadSetting, match=cause):
        Languages("en", tmp_path)
