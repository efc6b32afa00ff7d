"""What the routes of one gateway process share."""

import asyncio
import hmac
from collections.abc import Iterable
from importlib import import_module

from starlette.requests import Request

from passoff.integrations import tracing
from passoff.model.messages import _
from passoff.model.spec import FunctionSpec
from passoff.model.tickets import is_jwt
from passoff.store import Store
from passoff_gateway.addresses import Holdings, address_of
from passoff_gateway.auth.guesses import Guesses
from passoff_gateway.auth.owners import BAD_TICKET, Identify, Owners, wants_an_owner
from passoff_gateway.auth.passes import Passes
from passoff_gateway.background.refusals import Refusals
from passoff_gateway.forms.form import Form
from passoff_gateway.pages.views import load_pages
from passoff_gateway.problems import NO_FUNCTION, Problem
from passoff_gateway.waits import Waits

FUNCTION = "passoff.function"
"""In the scope of a request about a job: its function, whose language a refusal is in."""

_TOO_LONG_TO_GUESS = 32


class Gateway:
    def __init__(
        self, store: Store, token: str, identify: Identify | None = None, functions: Iterable[str] = ()
    ) -> None:
        self.store = store
        self.pages = load_pages(store.settings)
        self.languages = self.pages.languages
        self.tracing = import_module("passoff.integrations.opentelemetry").posting if tracing.is_wanted() else None
        self.waits = Waits()
        self.passes = Passes(token)
        self.holdings = Holdings()
        self.refusals = Refusals()
        # A body takes many times its size once it is parsed.
        self.large_posts = asyncio.Semaphore(8)
        self._token = token.encode()
        self.digest_key = hmac.digest(self._token, b"passoff repeats", "sha256")
        self._guesses, self._has_users = Guesses(), identify is not None
        self.owners = Owners(token, self._guesses, store.settings.origins, identify, functions)
        self._forms: dict[str, tuple[FunctionSpec, Form]] = {}

    def has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(request, given.strip().encode("latin-1"))

    def is_token(self, request: Request, given: bytes) -> bool:
        """Raises a 429 for an address that has been guessing."""
        if self._guesses:
            self._guesses.admit(address_of(request.scope))
        is_right = hmac.compare_digest(given, self._token)
        if not is_right and self._is_a_guess(given):
            self._guesses.note_wrong(address_of(request.scope), given)
        return is_right

    def _is_a_guess(self, given: bytes) -> bool:
        """Where an app signs users in, their bearer tokens come here too."""
        if self._has_users:
            return len(given) == len(self._token) < _TOO_LONG_TO_GUESS
        return not is_jwt(given.decode("latin-1"))

    def anonymous_address(self, request: Request) -> str | None:
        """None for a holder of the token."""
        return None if self.has_token(request) else address_of(request.scope)

    def require_token(self, request: Request) -> None:
        if not self.has_token(request):
            raise Problem(
                401, "Send the token as 'Authorization: Bearer TOKEN'.", headers={"www-authenticate": "Bearer"}
            )

    async def function(self, request: Request, *, trusted: bool) -> tuple[FunctionSpec, str | None]:
        """The function that the path names, if this caller may use it, and the owner as whom the caller posts."""
        spec = await self.store.catalog.get(request.path_params["name"])
        if spec is None:
            raise Problem(404, NO_FUNCTION)
        if trusted:
            return spec, None
        if (owner := await self.owners.of(request)) and owner.may_post(spec):
            return spec, owner.name
        if wants_an_owner(request):
            # Not a job with no owner, which anyone with its address could see.
            raise Problem(401, BAD_TICKET, headers={"www-authenticate": "Bearer"})
        if not spec.public:
            raise Problem(
                401,
                _(
                    "This function is private. Send the token as {header}, "
                    "or open the function to everyone with {option}.",
                    header="'Authorization: Bearer TOKEN'",
                    option="@function(public=True)",
                ),
                headers={"www-authenticate": "Bearer"},
                for_visitors=_("This form is private") if self._has_users else None,
            )
        return spec, None

    def form(self, spec: FunctionSpec) -> Form:
        """The function's form, compiled once: the catalog hands out the same object until the entry changes."""
        known = self._forms.get(spec.name)
        if known is None or known[0] is not spec:
            known = self._forms[spec.name] = (spec, Form(spec, self.languages.of(spec).locale))
        return known[1]
