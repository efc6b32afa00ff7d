"""What a handler imports."""

from passoff.context import AsyncContext, Context
from passoff.definition import function
from passoff.errors import Fail, RetryAfter
from passoff.running import Current, current
from passoff.upload import Upload

__all__ = ["AsyncContext", "Context", "Current", "Fail", "RetryAfter", "Upload", "current", "function"]
