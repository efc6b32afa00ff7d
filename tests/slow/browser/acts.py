"""What visitors do."""

from pathlib import Path


def send(page, **typed):
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Submit").click()


def choose(page, label, *names, content=b"quiet words"):
    files = [{"name": name, "mimeType": "text/plain", "buffer": content} for name in names]
    page.get_by_label(label).set_input_files(files)


def download(page, name):
    """Returns the name that the browser saves it under, and the content."""
    with page.expect_download() as started:
        page.get_by_role("link", name=name, exact=True).click()
    return started.value.suggested_filename, Path(started.value.path()).read_bytes()


def middle_of_submit(page):
    button = page.get_by_role("button", name="Submit")
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def lose_first_reply(page, then=lambda route: None):
    """The first post reaches the gateway, and its reply is held for good. Returns the list of posts seen."""
    posts = []

    def relay(route):
        if route.request.method != "POST":
            return route.continue_()
        if posts:
            route.continue_()
        else:
            route.fetch(max_redirects=0)
            then(route)
        return posts.append(route.request)

    page.route("**/f/*", relay)
    return posts


def until(page, condition):
    """Like `wait_for`, but Playwright goes on handling the page's events meanwhile."""
    for _ in range(1500):
        if condition():
            return
        page.wait_for_timeout(20)
    raise AssertionError(f"Gave up waiting for {condition}")


def runs(stack, name):
    """How many jobs have started a booking for this name."""
    return sum(entry["mark"] == name for entry in stack.ledger())
