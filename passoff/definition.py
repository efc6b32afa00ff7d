"""The `@function` decorator."""

import inspect
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypedDict, TypeVar, Unpack, overload

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from passoff.closing import Outcome, takes_one_argument
from passoff.errors import Misuse
from passoff.model.annotations import parameters_of, resolved, signature_of
from passoff.model.cron import next_tick
from passoff.model.schema import form_schema
from passoff.model.spec import MAX_BODY_WITH_UPLOAD, FunctionSpec

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    public: bool
    title: str | None
    language: str | None
    raw: bool
    steps: int | None
    retries: int
    timeout: float
    queue: str
    priority: int
    expires: float | None
    ignorable: bool
    concurrency: int | None
    per_owner: int | None
    cron: str | None
    timezone: str
    isolate: bool
    cancelable: bool
    on_end: Callable[[Outcome[Any]], object] | None
    dedupe: float | None
    redirect: str | None
    keep: float
    max_body: int
    memory: int | str | None
    cpus: float | None
    replicas: tuple[int, int]
    slots: int


class Definition:
    """A handler and its options."""

    def __init__(self, handler: Callable[..., Any], options: Options) -> None:
        self.handler = handler
        self.options = options
        self.is_async = any(map(inspect.iscoroutinefunction, (handler, inspect.unwrap(handler))))
        self.folder = ""
        name = handler.__name__
        if (count := len(parameters_of(handler))) not in (1, 2):
            raise TypeError(f"{name} must take (form, ctx), or the form alone.")
        self.takes_context = count == 2
        if unknown := options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"@function has no option {', '.join(sorted(unknown))}. It takes {known}.")
        self.on_end = options.get("on_end")
        if self.on_end is not None and not takes_one_argument(self.on_end):
            raise TypeError(f"The on_end of {name} must be a function that takes one argument: the outcome.")
        described = {"name": name, "queue": name, "description": inspect.getdoc(handler) or "", "form_schema": {}}
        try:
            self._spec = FunctionSpec.model_validate(described | options | {"on_end": self.on_end is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{name}: {problem['loc'][0]}={problem['input']!r}: {problem['msg']}") from None
        if self._spec.cron is not None:
            next_tick(self._spec.cron, self._spec.timezone, time.time())

    @cached_property
    def form(self) -> TypeAdapter[Any]:
        """Read late, since the model may be defined below the handler."""
        hint = parameters_of(self.handler)[0].annotation
        return TypeAdapter(dict if hint is inspect.Parameter.empty else resolved(hint, self.handler))

    @cached_property
    def _result(self) -> TypeAdapter[Any]:
        return TypeAdapter(resolved(signature_of(self.handler).return_annotation, self.handler))

    def _result_schema(self) -> dict[str, Any] | None:
        """None unless its annotation is one that pydantic can describe."""
        try:
            return self._result.json_schema(mode="serialization") or None
        except Exception:
            return None

    def read_result(self, result_json: str | bytes) -> Any:
        """For a job that has called this function: as its annotation says, or with none as JSON values."""
        if not self.spec.result_schema:
            return from_json(result_json)
        try:
            return self._result.validate_json(result_json, by_name=True)
        except ValidationError:
            raise Misuse(f"The result of {self.spec.name} is not what its return annotation says.") from None

    @cached_property
    def spec(self) -> FunctionSpec:
        schema = form_schema(self.form)
        if self._spec.cron and (schema.get("required") or (schema.get("type") != "object" and "$ref" not in schema)):
            raise TypeError(f"Cron runs {self._spec.name} with an empty form, so give every field a default.")
        spec = self._spec.model_copy(
            update={"form_schema": schema, "result_schema": self._result_schema(), "folder": self.folder}
        )
        if "max_body" not in spec.model_fields_set and spec.takes_files() and not spec.raw:
            return spec.model_copy(update={"max_body": MAX_BODY_WITH_UPLOAD})
        return spec


@overload
def function(handler: Handler, /) -> Handler: ...
@overload
def function(**options: Unpack[Options]) -> Callable[[Handler], Handler]: ...
def function(handler: Any = None, /, **options: Unpack[Options]) -> Any:
    """Makes a handler available at `/f/NAME`. It stays an ordinary Python function."""

    def register(handler: Handler) -> Handler:
        vars(handler)["__passoff__"] = Definition(handler, options)
        return handler

    return register if handler is None else register(handler)


def definition_of(value: object) -> Definition | None:
    definition: Definition | None = vars(value).get("__passoff__") if inspect.isfunction(value) else None
    if definition and inspect.isfunction(value) and definition.handler is not value:
        # A decorator above @function, whose `functools.wraps` copied the mark. The job must run through it.
        definition = vars(value)["__passoff__"] = Definition(value, definition.options)
    return definition
