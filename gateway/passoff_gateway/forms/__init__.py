"""From a request body to a checked form, guided by the schema that the function has published. Start at `form.py`."""
