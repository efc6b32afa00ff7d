"""Someone's static site, with a strict content security policy and forms that post to the gateway."""

from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.servers import serving
from tests.support.stack import Stack

FUNCTIONS = Path(__file__).with_name("functions")
MARKUP = "<img src=x><b>bold"

STYLE = b"""
:root { color-scheme: light dark; font: 1rem/1.5 Georgia, serif; }
body { max-width: 32rem; margin: 2rem auto; padding: 0 1rem; }
label { display: block; margin-top: 0.75rem; }
input { display: block; box-sizing: border-box; width: 100%; font: inherit; }
button { margin-top: 1rem; font: inherit; }
"""
BOOKING = """
<label>Name <input name="name" aria-describedby="hint"></label> <small id="hint">In full.</small>
<label for="email">Email</label> <input id="email" name="email">
<label>First count <input name="lines[0][count]"></label>
<label>Second count <input name="lines[1][count]"></label> <input type="hidden" name="lines[1][sku]">
"""
PAPERS = '<label>Paper <input type="file" name="paper"></label>'


def form_page(gateway, function, script="", gate=""):
    # Many sites have a field named "action", which hides the form's property of that name.
    return f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>Workshops</title>
    <meta name="viewport" content="width=device-width, initial-scale=1"><link rel="stylesheet" href="/site.css">
    <h1>Workshops</h1>
    <form data-passoff method="post" action="{gateway}/f/{function}" enctype="multipart/form-data">
      <input type="hidden" name="action" value="save"> <input type="hidden" name="gate" value="{gate}">
      {PAPERS if function == "shout" else BOOKING} <button>Submit</button>
    </form>
    {f'<script src="{gateway}/passoff.js" defer></script>' if script else ""}""".encode()


@contextmanager
def shop(**env):
    """A stack whose `other_site` may post to it. That site's `/NAME?script=1&gate=G` is a form for NAME."""

    def answer(request):
        url = urlsplit(request.path)
        if url.path == "/site.css":
            return 200, STYLE, {"Content-Type": "text/css"}
        if url.path == "/thanks":
            return 200, b"<h1>Thanks</h1>", {"Content-Type": "text/html"}
        policy = (
            f"default-src 'none'; style-src 'self'; img-src 'self'; script-src {stack.url}; connect-src {stack.url}; "
            "require-trusted-types-for 'script'"
        )
        page = form_page(stack.url, url.path[1:], **dict(parse_qsl(url.query)))
        return 200, page, {"Content-Type": "text/html", "Content-Security-Policy": policy}

    with serving(answer) as server:
        allowed = server.url.replace("127.0.0.1", "localhost")
        with Stack(PASSOFF_ORIGINS=allowed, OTHER_SITE=allowed, **env) as stack:
            stack.other_site, stack.unlisted_site, stack.visits = allowed, server.url, server.requests
            stack.up(FUNCTIONS)
            yield stack
