"""What the routes of one gateway process share."""

import hmac

from starlette.requests import Request

from passoff.model.spec import FunctionSpec
from passoff.store import Store
from passoff_gateway.auth.passes import Passes
from passoff_gateway.forms.form import Form
from passoff_gateway.problems import Problem
from passoff_gateway.waits import Waits


class Gateway:
    def __init__(self, store: Store, token: str) -> None:
        self.store = store
        self.waits = Waits()
        self.passes = Passes(token)
        self._token = token.encode()
        self._forms: dict[str, tuple[FunctionSpec, Form]] = {}

    def has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given.strip().encode("latin-1"))

    def is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given, self._token)

    def require_token(self, request: Request) -> None:
        if not self.has_token(request):
            raise Problem(
                401, "Send the token as 'Authorization: Bearer TOKEN'.", headers={"www-authenticate": "Bearer"}
            )

    async def function(self, request: Request) -> FunctionSpec:
        """The function that the path names, if this caller may use it."""
        spec = await self.store.catalog.get(request.path_params["name"])
        if spec is None:
            raise Problem(404, "There is no function with this name.")
        if not spec.public and not self.has_token(request):
            raise Problem(
                401,
                "This function is private. Send the token as 'Authorization: Bearer TOKEN', "
                "or open the function to everyone with @function(public=True).",
                headers={"www-authenticate": "Bearer"},
            )
        return spec

    def form(self, spec: FunctionSpec) -> Form:
        """The function's form, compiled once: the catalog hands out the same object until the entry changes."""
        known = self._forms.get(spec.name)
        if known is None or known[0] is not spec:
            known = self._forms[spec.name] = (spec, Form(spec.form_schema))
        return known[1]
