import subprocess

from passoff import Client
from tests.acceptance.waits.talk import PAGE, visitor
from tests.support.dev import ENV, PASSOFF
from tests.support.history import holds, on_disk
from tests.support.stack import TOKEN, wait_for


def test_a_program_finds_the_question_in_the_checkup(app):
    question = app.question(job := app.post("asks"))
    assert app.checkup(job)["status"] == "started"
    assert (question["name"], question["defaults"], question["show"]["Rows"][1]) == ("How many?", {"n": 4}, {"n": 1})
    assert question["schema"]["properties"]["n"]["type"] == "integer"
    assert "x-rules" not in str(question)
    with Client(app.url) as client:
        assert client.answer(question, {"n": 3}) is True
        again = app.until(job, lambda checkup: "errors" in checkup.get("question", {}))["question"]
        assert again["errors"] == [{"pointer": "#/n", "detail": "It must be even."}]
        assert (client.answer(again, {"n": 6}), client.answer(again, {"n": 8})) == (True, False)
    assert (done := app.end(job))["result"] == [6, "none"]
    assert "question" not in done


def test_a_refusal_by_the_schema_or_the_model_asks_again_with_the_values_kept(app):
    url, browser = app.question(job := app.post("asks", rows=5000))["url"], visitor(app)
    page = browser.get(f"/jobs/{job}").text
    assert all(part in page for part in ('value="4"', 'value="none"', "1 to 200 of 5,000", '<img class="picture"'))
    assert "http-equiv" not in page, "a refresh would wipe what is being typed"
    assert "4,801 to 5,000" in browser.get(f"{url}?page/result/Rows=25", follow_redirects=True).text

    refused = browser.post(url, data={"n": "few", "note": "<kept>"}, headers=PAGE)
    assert (refused.status_code, 'value="&lt;kept&gt;"' in refused.text) == (422, True)
    assert browser.post(url, data={"n": "5", "note": "<kept>"}, headers=PAGE).headers["location"] == f"/jobs/{job}"
    page = wait_for(lambda: "It must be even." in (text := browser.get(f"/jobs/{job}").text) and text)
    assert ('value="5"' in page, 'value="&lt;kept&gt;"' in page) == (True, True)
    assert browser.post(url, data={"n": "6"}, headers={"Origin": "http://elsewhere.test"}).status_code == 403
    browser.post(url, data={"n": "6", "note": "ok"}, headers=PAGE)
    assert app.end(job)["result"] == [6, "ok"]


def test_only_the_owner_can_answer(app):
    url = app.question(job := app.post("asks", {"owner": "ada"}))["url"]
    assert visitor(app).post(url, json={"n": 2}).status_code == 404
    assert visitor(app).get(f"/checkup/{job}/question").status_code == 404
    ticket = Client(app.url, TOKEN).ticket("ada")
    assert visitor(app).post(url, params={"ticket": ticket}, json={"n": 2}).status_code == 202


def test_an_answer_has_uploads_and_secrets_as_a_form_has(app):
    url, browser = app.question(job := app.post("papers", maps=True))["url"], visitor(app)

    def stored():
        return sorted(path.name.partition("-")[0] for path in app.stored_files() if job in str(path))

    assert browser.post(url, files={"scan": b"lost"}).status_code == 422
    assert browser.post(url, json={"scan": '[1,"a","b",1,"c"]', "phrase": "x"}).status_code == 422
    assert stored() == []
    assert browser.post(url, data={"phrase": "open sesame"}, files={"scan": b"scanned"}).status_code == 202
    assert app.end(job)["result"] == ["scanned", 11]
    assert "Got **********" in [line["text"] for line in app.log(job)]
    wait_for(lambda: stored() == ["upload"])
    assert not holds(on_disk(app), "sesame")


def test_defaults_go_by_a_fields_name_and_neither_they_nor_show_hold_a_secret(app):
    question = app.question(app.post("careful", password="sesame42"))
    assert (question["defaults"], question["show"]) == ({"made": "given"}, ["Your **********"])
    assert "has no field nn" in app.cause(app.run("careful", password="sesame42", defaults={"nn": 1}))


def test_passoff_run_prompts(app):
    env = ENV | {"PASSOFF_URL": app.url, "PASSOFF_TOKEN": TOKEN}
    typed = "few\n@home\n\n" + "3\n\n\n" + "6\n\n\n"
    done = subprocess.run([*PASSOFF, "run", "asks"], input=typed, env=env, capture_output=True, text=True, timeout=60)
    assert all(part in done.stderr for part in ("How many?", "N [4]: ", "n: Enter a whole number", "It must be even."))
    assert "".join(done.stdout.split()) == '[6,"@home"]'
