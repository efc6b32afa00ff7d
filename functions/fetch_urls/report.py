import csv
import io
import re
import time

from fetching import Page

from passoff import Context, ItemError


def as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from reading a formula, a number or a date. Some split cells at `;` too."""
    cell = re.sub(r"([;\t\r\n][\s\"]*)(?=[=+\-@])", r"\1'", cell)
    return cell if not cell or re.match(r"[A-Za-z]+[:/ ][A-Za-z/ ]", cell) else f"'{cell}"


def write_report(ctx: Context, urls: list[str], outcomes: list[Page | ItemError], began: float) -> dict[str, object]:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["url", "status", "bytes", "content_type", "seconds", "error"])
    for url, page in zip(urls, outcomes, strict=True):
        if isinstance(page, ItemError):
            table.writerow([as_text(url), "", "", "", "", as_text(page.message)])
        else:
            table.writerow([as_text(url), page.status, page.size, as_text(page.content_type), page.seconds, ""])
    ok = sum(isinstance(page, Page) and page.status < 400 for page in outcomes)
    return {
        "urls": len(urls),
        "ok": ok,
        "failed": len(urls) - ok,
        "seconds": round(time.time() - began, 1),
        # Excel needs the byte order mark to read UTF-8.
        "report": ctx.save("report.csv", text.getvalue().encode("utf-8-sig")),
    }
