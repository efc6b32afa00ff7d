"""What one post may hold, besides its function's `max_body`."""

MAX_FIELDS = 1000
MAX_DEPTH = 32
