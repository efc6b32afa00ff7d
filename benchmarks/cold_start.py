"""From a post to a running job with no container, beside a bare `docker run` that only imports the handler."""

import statistics
import time
from contextlib import redirect_stdout

from tests.slow.containers.compose import Compose
from tests.slow.containers.engine import base_images, docker, find_compose
from tests.slow.containers.pictures import png
from tests.support.stack import ROOT, wait_for


def main():
    app, ours, bare = Compose(find_compose(), ROOT, base_images()), [], []
    try:
        app("build")
        app.up(workers=0, scaler=True, PASSOFF_IDLE="1")
        wait_for(lambda: app.image("thumbnails").get("state") == "ready", timeout=600)
        importing = [f"{app.project}-fn-thumbnails:good", "python3", "functions/thumbnails/handler.py"]
        for _ in range(7):
            wait_for(lambda: time.sleep(1) or not app.image("thumbnails")["containers"], timeout=60)
            began = time.monotonic()
            docker("run", "--rm", *importing)
            bare.append(time.monotonic() - began)
            began = time.monotonic()
            done = app.http.post("/f/thumbnails", files={"image": png(64, 64)}, headers={"Prefer": "wait=60"})
            ours.append(time.monotonic() - began)
            assert done.json()["status"] == "finished"
    finally:
        with redirect_stdout(None):
            app.wipe("--rmi", "local")
    cold, floor = statistics.median(ours), statistics.median(bare)
    print(f"Post to finished thumbnails {cold:.2f} s; bare docker run {floor:.2f} s; ratio {cold / floor:.2f}")


if __name__ == "__main__":
    main()
