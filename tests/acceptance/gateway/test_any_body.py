"""Seeded property tests, against the running gateway and worker."""

import json
from urllib.parse import urlencode

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.acceptance.gateway.site import BROWSER, JSON, MULTIPART, URLENCODED, multipart, received, send

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

FIELDS = "name news maybe age weight price email day at size colors tags numbers address items preferences point stock"
words = st.sampled_from([*FIELDS.split(), "either", "pet", "child", "kind", "city", "sku", "0", "1", "9" * 5000, ""])
names = st.builds(lambda first, rest: first + "".join(f"[{word}]" for word in rest), words, st.lists(words, max_size=3))
texts = st.text(max_size=8) | st.sampled_from(["", "1", "cat", "1e999", "9" * 5000, "{}", "[[]]", "null", '{"a":1}'])
pairs = st.lists(st.tuples(names | texts, texts), max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)
bodies = st.one_of(
    st.tuples(pairs.map(urlencode), st.just(URLENCODED)),
    st.tuples(pairs.map(lambda parts: multipart(*parts)), st.just(MULTIPART)),
    st.tuples(st.dictionaries(words, values, max_size=3).map(json.dumps), st.just(JSON)),
    st.tuples(st.binary(max_size=40), st.sampled_from([URLENCODED, MULTIPART, JSON, "multipart/form-data", "x/y"])),
)


@settings(seeded, max_examples=500)
@given(bodies, st.sampled_from(["everything", "everything", "order", "strict", "anything"]), st.booleans())
def test_no_body_gives_a_500(site, body, function, as_browser):
    reply = send(site, *body, function, {"Prefer": "", **(BROWSER if as_browser else {})})
    assert reply.status_code in (202, 303, 400, 413, 415, 422), site.gateways[0].output


lines = st.text(min_size=1, max_size=12).filter(lambda s: s == s.strip() and not set(s) & set("\r\n\ufeff"))
forms = st.fixed_dictionaries(
    {
        "name": lines,
        "news": st.booleans(),
        "age": st.integers(),
        "weight": st.floats(allow_nan=False, allow_infinity=False),
        "price": st.decimals(0, 10**20, places=4).map(str),
        "day": st.dates().map(str),
        "tags": st.lists(lines, max_size=3),
        "items": st.lists(st.fixed_dictionaries({"sku": lines, "count": st.integers(1)}), max_size=3),
    }
)


@settings(seeded, max_examples=40)
@given(forms)
def test_valid_values_round_trip_in_every_encoding(site, form):
    flat = [(name, str(value)) for name, value in form.items() if not isinstance(value, list)]
    flat += [("tags[]", tag) for tag in form["tags"]]
    flat += [(f"items[{n}][{key}]", str(row[key])) for n, row in enumerate(form["items"]) for key in row]
    for body in ((urlencode(flat), URLENCODED), (multipart(*flat), MULTIPART), (json.dumps(form), JSON)):
        result = received(site, *body)
        assert {name: result[name] for name in form} == form
