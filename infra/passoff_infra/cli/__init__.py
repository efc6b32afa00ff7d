"""The `passoff` command."""
