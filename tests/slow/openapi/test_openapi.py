import json
import re
import shutil
import subprocess

import jsonschema_rs
import pytest

from tests.acceptance.gateway.site import ANONYMOUS, FUNCTIONS
from tests.acceptance.operating.desk import DESK
from tests.support.stack import ROOT, TOKEN, Stack

PYTHON = ROOT / ".venv-schemathesis/bin/python"
VALIDATE = "import json, sys, schemathesis; schemathesis.openapi.from_dict(json.load(sys.stdin)).validate()"
SECRET = "whsec_" + "c2VjcmV0" * 4


@pytest.fixture(scope="module")
def site():
    """With no webhook secret, so that no generated `callback` can send anything anywhere."""
    with Stack() as stack:
        functions = shutil.copytree(FUNCTIONS, stack.folder / "functions")
        shutil.copytree(DESK / "depot", functions / "depot")
        stack.up(functions)
        yield stack


def described(site, url="", **headers):
    return site.http.get(f"{url}/openapi.json", headers=headers).raise_for_status().json()


def accepts(document, function, form):
    schema = document["paths"][f"/f/{function}"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    return jsonschema_rs.is_valid(schema | {"components": document["components"]}, form)


def test_it_is_valid_openapi(site):
    for document in (described(site), described(site, **ANONYMOUS)):
        subprocess.run([PYTHON, "-c", VALIDATE], input=json.dumps(document), text=True, check=True)
        assert document["openapi"] == "3.1.0"
        names = document["components"]["schemas"]
        assert all(re.fullmatch("[A-Za-z0-9._-]+", name) for name in names)
        assert set(re.findall(r"'#/(?:components/schemas/)?([^']+)'", str(document))) <= set(names)


def test_private_functions_are_described_only_with_the_token(site):
    assert {"/f/ship", "/f/order"} <= described(site)["paths"].keys()
    public = described(site, **ANONYMOUS)
    assert "/f/order" in public["paths"]
    assert not re.search(r"\bship\b|Parcel", str(public))


def test_models_of_the_same_name_stay_apart(site):
    document = described(site)
    assert accepts(document, "ship", {"items": [{"weight": 1}], "size": {"default": {"weight": 1}}})
    assert accepts(document, "everything", {"items": [{"sku": "a"}]})
    assert not accepts(document, "ship", {"items": [{"sku": "a"}]})
    assert not accepts(document, "ship", {"size": {"default": {"sku": "a"}}})
    assert not accepts(document, "everything", {"child": {"items": [{"weight": 1}]}})


def test_callback_is_offered_only_by_a_gateway_that_can_sign(stack):
    def options(gateway):
        post = described(stack, gateway.url)["paths"]["/f/ship"]["post"]
        return {each["name"] for each in post["parameters"] if each["in"] == "query"}

    signing = stack.gateway(wait=False, PASSOFF_WEBHOOK_SECRET=SECRET)
    stack.up(DESK)
    assert options(stack.gateways[1]) == {"priority", "queue", "delay", "at", "expires", "ignorable", "forks", "owner"}
    assert options(signing.wait_ready()) - options(stack.gateways[1]) == {"callback"}


def test_schemathesis_finds_no_fault(site, tmp_path):
    job = site.run("ship")["id"]
    (tmp_path / "schemathesis.toml").write_text(f"""
        hooks = "tests.slow.openapi.schemathesis_hooks"
        headers = {{ Authorization = "Bearer {TOKEN}" }}
        parameters = {{ "path.id" = "{job}", "path.name" = "label.txt" }}
        max-redirects = 0
        seed = 1

        # A model takes more than its schema says, such as 0 for false. test_model_is_judge.py covers what is refused.
        [[operations]]
        include-name-regex = "^POST /f/"
        checks.negative_data_rejection.enabled = false

        # Its job has ended.
        [[operations]]
        include-path-regex = "/(answers|signals)/"
        checks.positive_data_acceptance.expected-statuses = ["303", "404", "410"]
        checks.negative_data_rejection.enabled = false

        # OpenAPI cannot state a body's size, and this function takes 100 bytes.
        [[operations]]
        include-name = "POST /f/private"
        checks.positive_data_acceptance.expected-statuses = ["2xx", "413"]

        # The filters' rules for times and blanks are stated in words. No deletion may take the others' job.
        [[operations]]
        include-path = "/jobs"
        parameters = {{ "query.function" = "none" }}
        checks.positive_data_acceptance.expected-statuses = ["2xx", "422"]
        checks.negative_data_rejection.enabled = false

        [[operations]]
        include-name = "DELETE /jobs/{{id}}"
        parameters = {{ "path.id" = "{site.run("ship")["id"]}" }}
    """)
    command = [PYTHON, "-m", "schemathesis.cli", "run", f"{site.url}/openapi.json", "--max-examples", "5"]
    run = subprocess.run(command, cwd=tmp_path, env=site.env, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    operations = sum(map(len, described(site)["paths"].values()))
    assert f"Tested: {operations}\n" in run.stdout
