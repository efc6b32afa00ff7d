"""A real nginx, serving a static site and the `location` that docs/your-site.md gives."""

import os
import re
import shutil
import socket
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from tests.slow.browser.other_site import STYLE, form_page
from tests.support.stack import ROOT, Process, free_port, wait_for


@contextmanager
def nginx(stack, more="", edit=("", "")):
    """Its `url` has a name that makes pages insecure contexts, as on any plain HTTP site."""
    [location] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/your-site.md").read_text(), re.DOTALL)
    port = free_port()
    folder = stack.folder / f"nginx-{port}"
    (folder / "jobs").mkdir(parents=True)
    (folder / "jobs/index.html").write_text("Careers")
    (folder / "site.css").write_bytes(STYLE)
    for function in ("book", "shout"):
        (folder / f"{function}.html").write_bytes(form_page("", function, script=True, gate=port))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{}}
        http {{
            types {{ text/html html; text/css css; }}
            access_log access.log; gzip on;
            {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port}; root {folder}; {more}
                {location.replace("http://127.0.0.1:8000", stack.url).replace(*edit)}
            }}
        }}""")
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    server = Process([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder / "nginx.log")

    def answers():
        assert server.alive, server.output
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        wait_for(answers, what="nginx")
        yield SimpleNamespace(
            location=location, url=f"http://shop.test:{port}", gate=str(port), access_log=folder / "access.log"
        )
    finally:
        server.kill()
