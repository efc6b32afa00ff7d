"""Plain types that every layer shares. Nothing here talks to Redis or runs a handler."""
