"""Double clicks: `_key` and `dedupe`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.acceptance.gateway.site import ANONYMOUS, received
from tests.support.stack import wait_for


@pytest.fixture(scope="module")
def urls(site):
    return [site.url, site.gateway().url]


def post(site, url, function, **form):
    return site.http.post(f"{url}/f/{function}", data=form, headers=ANONYMOUS).json()["id"]


@pytest.mark.parametrize(
    ("function", "form", "jobs"), [("gated", {"_key": "k"}, 1), ("deduped", {}, 1), ("gated", {}, 50)]
)
def test_fifty_simultaneous_posts_over_two_gateways(site, urls, function, form, jobs):
    with ThreadPoolExecutor(50) as pool:
        assert len(set(pool.map(lambda n: post(site, urls[n % 2], function, a="1", **form), range(50)))) == jobs


def test_a_key_with_edited_content_is_a_new_job(site):
    first, edited, again = (post(site, site.url, "gated", _key="edit", a=a) for a in "121")
    assert first == again != edited


def test_a_key_is_no_part_of_the_form(site):
    assert received(site, "_key=hidden&a=1", function="gated") == {"a": "1"}
    assert received(site, '{"_key": "hidden", "b": 1}', "application/json", "gated") == {"b": 1}


def test_a_key_never_matches_a_failed_or_canceled_job(site):
    failed = site.end(post(site, site.url, "gated", _key="f", fail="1"))["id"]
    assert post(site, site.url, "gated", _key="f", fail="1") != failed
    canceled = post(site, site.url, "gated", _key="c", gate="repeats")
    site.http.post(f"/jobs/{canceled}/cancel")
    site.open_gate("repeats")
    assert post(site, site.url, "gated", _key="c", gate="repeats") != canceled


def test_dedupe_lapses_but_a_merged_posts_key_does_not(site):
    first = post(site, site.url, "deduped", b="1")
    assert post(site, site.url, "deduped", b="1", _key="merged") == first
    wait_for(lambda: post(site, site.url, "deduped", b="1") != first)
    assert post(site, site.url, "deduped", b="1", _key="merged") == first
