"""Results as a page shows them, and downloads."""

import io
import re
import subprocess
import zipfile

import pytest

from tests.acceptance.gateway.site import ANONYMOUS, BROWSER


def page_of(site, job, query=""):
    return site.http.get(f"/jobs/{job['id']}{query}", headers=BROWSER | ANONYMOUS).text


def test_only_pictures_are_shown_and_every_file_has_its_size(site):
    names = ["a.png", "b.JPG", "c.webp", "d.svg", "e.html"]
    page = page_of(site, site.run("saving", files=dict.fromkeys(names, "x") | {"f.csv": "x" * 12_345}))
    assert re.findall(r'<img [^>]*src="[^"]*/([^"]*)"', page) == names[:3]
    assert re.findall(r'class="size"[^>]*>(.*?)<', page) == ["1 byte"] * 5 + ["12 kB"]


def test_the_zip_has_the_files_that_the_result_links_to_and_no_other(site):
    files = {"März.csv": "a,b", "big.bin": "x" * 700_000, "empty": ""}
    [link] = re.findall(r'href="([^"]*zip)"', page_of(site, site.run("saving", files=files)))
    with zipfile.ZipFile(io.BytesIO(site.http.get(link, headers=ANONYMOUS).content)) as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == files
    assert "files.zip" not in page_of(site, site.run("saving", files={"a": "x"}))
    assert site.http.get(f"/jobs/{site.run('saving')['id']}/files.zip").status_code == 404


def test_a_long_table_is_paged(site):
    job, query, seen = site.run("saving", rows=450), [""], []
    while query:
        page = page_of(site, job, query[0])
        seen += map(int, re.findall(r"<tr><td><span[^>]*>(\d+)<", page))
        query = re.findall(r'href="([^"#]*)#[^"]*" rel="next"', page)
    assert seen == list(range(450))
    assert "401 to 450 of 450" in page
    assert "401 to 450" in page_of(site, job, "?page/result/rows=99")


def test_only_a_web_address_is_a_link(site):
    texts = ["https://example.com/a?b=1&c=2", "javascript:alert(1)", "see https://example.com", 'http://a/"><b>']
    page = page_of(site, site.run("saving", more={"texts": texts}))
    links = re.findall(r'class="link"[^>]* href="([^"]*)" rel="noreferrer', page)
    assert links == ["https://example.com/a?b=1&amp;c=2", "http://a/&#34;&gt;&lt;b&gt;"]


@pytest.mark.parametrize(
    ("headers", "status", "content", "span"),
    [
        ({"Range": "bytes=2-4"}, 206, "234", "bytes 2-4/10"),
        ({"Range": "bytes=7-"}, 206, "789", "bytes 7-9/10"),
        ({"Range": "bytes=-2"}, 206, "89", "bytes 8-9/10"),
        ({"Range": "bytes=8-99"}, 206, "89", "bytes 8-9/10"),
        ({"Range": "bytes=10-"}, 416, None, "bytes */10"),
        ({"Range": "bytes=4-2"}, 200, "0123456789", None),
        ({"Range": "bytes=2-4", "If-Range": '"earlier"'}, 200, "0123456789", None),
    ],
)
def test_a_download_can_be_resumed(site, headers, status, content, span):
    reply = site.http.get(site.run("saving", files={"a": "0123456789"})["result"]["files"][0], headers=headers)
    assert (reply.status_code, reply.headers.get("content-range")) == (status, span)
    assert content in (None, reply.text)


def test_curl_saves_a_file_under_its_name(site, tmp_path):
    [path] = site.run("saving", files={"March report.csv": "a,b"})["result"]["files"]
    subprocess.run(["curl", "-sOJ", "--noproxy", "*", site.url + path], cwd=tmp_path, check=True)
    assert (tmp_path / "March report.csv").read_text() == "a,b"
