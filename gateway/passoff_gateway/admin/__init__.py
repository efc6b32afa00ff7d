"""The operator's dashboard, at /admin."""
