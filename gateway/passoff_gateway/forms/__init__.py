"""From a request body to a checked form, guided by the function's JSON Schema. Start at `form.py`."""
