"""The dashboard's route table."""

from passoff_gateway.admin import access, actions, views
from passoff_gateway.admin.access import Endpoint, guarded

_BEHIND_THE_TOKEN: list[tuple[str, list[str], Endpoint]] = [
    ("/admin", ["GET"], views.overview),
    ("/admin/", ["GET"], views.overview),
    ("/admin/jobs", ["GET"], views.jobs),
    ("/admin/jobs/{id}", ["GET"], views.job),
    ("/admin/jobs/{id}/retry", ["POST"], actions.retry),
    ("/admin/jobs/{id}/again", ["POST"], actions.again),
    ("/admin/jobs/{id}/close-again", ["POST"], actions.close_again),
    ("/admin/jobs/{id}/dismiss", ["POST"], actions.dismiss),
    ("/admin/jobs/{id}/cancel", ["POST"], actions.cancel),
    ("/admin/jobs/{id}/waits/{key}", ["GET", "POST"], actions.answer),
    ("/admin/jobs/{id}/delete", ["GET", "POST"], actions.delete),
    ("/admin/jobs/{id}/files/{name}", ["GET"], views.download),
    ("/admin/jobs/{id}/files.zip", ["GET"], views.download_all),
    ("/admin/failures", ["GET"], views.failures),
    ("/admin/tasks", ["GET"], views.tasks),
    ("/admin/delete", ["GET", "POST"], actions.delete_matching),
    ("/admin/run/{name}", ["GET", "POST"], actions.run),
    ("/admin/retry-failed", ["POST"], actions.retry_failed),
    ("/admin/queues/{name}/pause", ["POST"], actions.pause),
    ("/admin/queues/{name}/resume", ["POST"], actions.resume),
    ("/admin/assets/{name}", ["GET"], views.asset),
    ("/admin/sign-out", ["POST"], access.sign_out),
]

ROUTES: list[tuple[str, list[str], Endpoint]] = [
    ("/admin/sign-in", ["GET", "POST"], access.sign_in),
    *((path, methods, guarded(endpoint)) for path, methods, endpoint in _BEHIND_THE_TOKEN),
]
