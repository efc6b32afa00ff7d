"""The functions that the dashboard's tests look after."""

from pathlib import Path

DESK = Path(__file__).with_name("functions")
