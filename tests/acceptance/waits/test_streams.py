import json
from concurrent.futures import ThreadPoolExecutor

from tests.acceptance.waits.talk import FUNCTIONS, spoken, visitor
from tests.support.history import leave, sqlite_in
from tests.support.stack import Stack, wait_for


class Reader:
    def __init__(self, app, job):
        self.http, self.path = visitor(app), f"/checkup/{job}/events?text=1"
        self.text, self.last_id, self.bytes, self.was_cut = "", "", 0, False

    def read(self, until=lambda text: False):
        with self.http.stream("GET", self.path, headers={"Last-Event-ID": self.last_id}) as reply:
            event = {}
            for line in reply.iter_lines():
                self.bytes += len(line.encode()) + 1
                if line:
                    event.update([line.split(": ", 1)])
                    continue
                if event.pop("event", None) == "text":
                    change, self.last_id = json.loads(event["data"]), event["id"]
                    self.was_cut |= change["at"] < len(self.text)
                    self.text = self.text[: change["at"]] + change["text"]
                    if until(self.text):
                        break
        return self


def test_a_live_a_returning_and_a_late_reader_each_get_the_text_once(app):
    job = app.post("streams", words=2000, gate="speak")
    returning = Reader(app, job).read(until=lambda text: "-1000 " in text)
    with ThreadPoolExecutor() as pool:
        live = pool.submit(Reader(app, job).read)
        app.open_gate("speak")
    text = spoken(app.end(job)["result"], 2000)
    for reader in (live.result(), returning.read(), Reader(app, job).read()):
        assert reader.text == text
        assert reader.bytes < 2 * len(text.encode())
    assert app.http.get(f"/checkup/{job}?text=1").json()["text"]["text"] == text
    assert text in app.http.get(f"/jobs/{job}").text
    assert "event: text" not in app.http.get(f"/checkup/{job}/events").text


def test_a_killed_step_takes_back_what_it_had_streamed():
    with Stack(PASSOFF_LEASE="2") as stack:
        worker = stack.up(FUNCTIONS)
        job = stack.post("streams", words=100, gate="speak")
        reader = Reader(stack, job).read(until=lambda text: "-50 " in text)
        worker.kill()
        stack.open_gate("speak")
        stack.worker(FUNCTIONS)
        assert reader.read().text == spoken(stack.end(job)["result"], 100)
        assert reader.was_cut
        wait_for(lambda: stack.ledger(job) == ["halfway"] * 2)


def test_a_threads_text_is_its_steps_and_an_abandoned_runs_is_taken_back(app):
    assert Reader(app, app.run("wavers")["id"]).read().text == "From a thread. Hello."


def test_text_and_signals_go_to_the_history_with_their_job(stack):
    stack.env["PASSOFF_HISTORY"] = sqlite_in(stack)
    stack.up(FUNCTIONS)
    spoke, heard = stack.run("streams"), stack.post("guarded")
    stack.http.post(f"/jobs/{heard}/signals/go")
    leave(stack, spoke["id"], stack.end(heard)["id"])
    assert Reader(stack, spoke["id"]).read().text == spoken(spoke["result"], 40)
    assert stack.http.post(f"/jobs/{heard}/signals/go").json() == {"status": "repeat"}
