"""The routes that are the same in every installation."""

from passoff.model.search import JobFilter
from passoff_gateway.openapi.parts import TOKEN, TOKEN_OPTIONAL, Json, parameter, problems, ref, reply
from passoff_gateway.routes.operator import MOST_LISTED

_ID = parameter("id", "path", "The job's id.", {"type": "string", "pattern": "^[A-Za-z0-9_-]+$"})
_FILE = parameter("name", "path", "The name that the job saved it under.", {"type": "string", "minLength": 1})
_FORCE = parameter("force", "query", "Resume it even where a plain retry is refused.", {"type": "boolean"})
_CHECKUP = reply("The job's checkup.", ref("Checkup"))
_OK = reply("It does.", {"type": "object", "properties": {"status": {"const": "ok"}}, "required": ["status"]})


def _operation(name: str, tag: str, summary: str, success: Json, *refusals: int, **more: object) -> Json:
    responses = {"200": success, **problems(*sorted({*refusals, 429}))}
    return {"operationId": name, "tags": [tag], "summary": summary, "responses": responses, **more}


def _on_job(name: str, summary: str, success: Json, *refusals: int, **more: object) -> Json:
    return {"parameters": [_ID]} | _operation(name, "jobs", summary, success, *sorted({*refusals, 404, 503}), **more)


def _delivery(name: str, summary: str, parameters: list[Json], *refusals: int, **more: object) -> Json:
    status = {"type": "object", "properties": {"status": {"enum": ["accepted", "repeat"]}}, "required": ["status"]}
    repeat = reply("It is a repeat, and has changed nothing.", status)
    made = _operation(name, "jobs", summary, repeat, 400, 404, 410, 413, 415, 422, 503, *refusals, **more)
    made["responses"]["202"] = reply("It is on disk.", status)
    body = {"description": "What the wait's model takes.", "content": {"application/json": {"schema": {}}}}
    return {"post": made | {"parameters": parameters, "requestBody": body}}


def _for_browsers(name: str, summary: str, parameters: list[Json], status: str, *refusals: int) -> Json:
    responses = {status: {"description": "For people."}, **problems(404, 429, 503, *refusals)}
    return {"get": _operation(name, "jobs", summary, {}) | {"parameters": parameters, "responses": responses}}


def _word(name: str, description: str) -> Json:
    return parameter(name, "path", description, {"type": "string", "pattern": "^[A-Za-z0-9_-]+$"})


_KEY, _ADDRESS = _word("key", "From the question's `url`."), _word("token", "From `ctx.signal_url`.")

PATHS: Json = {
    "/jobs/{id}/answers/{key}": _delivery("answer", "Answer a question", [_ID, _KEY], 403)
    | _for_browsers("question_page", "Leads to the progress page", [_ID, _KEY], "303"),
    "/signals/{token}": _delivery("signal_by_url", "Send a signal", [_ADDRESS])
    | _for_browsers("signal_form", "The signal's form. It sends nothing.", [_ADDRESS], "200", 410),
    "/checkup/{id}": {"get": _on_job("checkup", "A job's status and progress", _CHECKUP)},
    "/checkup/{id}/events": {
        "get": _on_job(
            "events",
            "Follow a job until it ends",
            reply(
                "Server-sent events. Each `data:` is a whole checkup. `?text=1` adds `text` events.",
                {},
                "text/event-stream",
            ),
        )
    },
    "/jobs/{id}/files/{name}": {
        "get": _on_job("download", "Download a file that a job saved", reply("The file.", {}, "*/*"))
        | {"parameters": [_ID, _FILE], "description": "With a `Range` header, the reply is 206 or 416."}
    },
    "/jobs/{id}/files.zip": {
        "get": _on_job("download_all", "The files that its checkup links to", reply("A zip.", {}, "application/zip"))
    },
    "/jobs/{id}/cancel": {
        "post": _on_job(
            "cancel",
            "Cancel a job",
            _CHECKUP,
            401,
            403,
            409,
            description="The token is needed if its function is private, or not cancelable.",
            security=TOKEN_OPTIONAL,
        )
    },
    "/healthz": {"get": _operation("health", "probes", "Whether the gateway answers", _OK)},
    "/readyz": {"get": _operation("readiness", "probes", "Whether Redis answers too", _OK, 503)},
}


def _without_format(schema: Json) -> Json:
    """A time may be a date alone, or lack its offset."""
    return {keyword: rule for keyword, rule in schema.items() if keyword != "format"}


_FILTERS = [
    parameter(name, "query", f"It must be {schema['description']}.", _without_format(schema["anyOf"][0]))
    for name, schema in JobFilter.model_json_schema()["properties"].items()
]
_PAGING = [
    parameter("after", "query", "The `next` of the page before.", {"type": "string"}),
    parameter("limit", "query", "50 by default.", {"type": "integer", "minimum": 1, "maximum": MOST_LISTED}),
]
_PAGE = reply("Latest change of status first.", ref("JobPage"))
_DELETED = reply("Nothing of them is left.", ref("Deleted"))

OPERATOR_PATHS: Json = {
    "/jobs": {
        "get": _operation("list", "jobs", "List and search jobs", _PAGE, 401, 422, 503, security=TOKEN)
        | {"parameters": [*_FILTERS, *_PAGING], "description": "A blank filter counts as none."},
        "delete": _operation("delete_all", "jobs", "Delete all that match", _DELETED, 401, 422, 503, security=TOKEN)
        | {"parameters": _FILTERS, "description": "It needs at least one filter, and refuses a blank one."},
    },
    "/jobs/{id}": {
        "get": _on_job("page", "A job's progress page", reply("For people.", {"type": "string"}, "text/html")),
        "delete": _on_job("delete", "Delete a job", _DELETED, 401, 409, security=TOKEN),
    },
    "/jobs/{id}/retry": {
        "post": _on_job("retry", "Resume a failed or canceled job", _CHECKUP, 401, 409, 422, security=TOKEN)
        | {"parameters": [_ID, _FORCE]}
    },
    "/jobs/{id}/again": {
        "post": _on_job("again", "Make a new job with the same form and files", {}, security=TOKEN)
        | {"responses": {"202": reply("The new job's checkup.", ref("Checkup")), **problems(401, 404, 409, 429, 503)}}
    },
    "/jobs/{id}/signals/{name}": _delivery(
        "signal", "Send a signal by its name", [_ID, _word("name", "The wait's name.")], 401, security=TOKEN
    ),
    "/jobs/{id}/log": {
        "get": _on_job("log", "A job's log and traceback", reply("Oldest first.", ref("JobLog")), 401, security=TOKEN)
    },
    "/status": {
        "get": _operation(
            "status",
            "operating",
            "What needs attention, and the functions, queues, workers and images",
            reply("As they are now.", ref("Report")),
            401,
            503,
            security=TOKEN,
        )
    },
    "/metrics": {
        "get": _operation(
            "metrics",
            "operating",
            "Metrics for Prometheus",
            reply("The whole installation's.", {"type": "string"}, "text/plain"),
            401,
            503,
            security=TOKEN,
        )
    },
}
