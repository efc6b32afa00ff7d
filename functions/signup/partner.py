"""The partner's API: POST JSON to PARTNER_URL with an Idempotency-Key, and get `{"id": …}` back."""

import os
import time

import httpx

PARTNER_URL = os.environ.get("PARTNER_URL")
STAND_IN_SECONDS = float(os.environ.get("STAND_IN_SECONDS") or 1)

client = httpx.Client(timeout=30, limits=httpx.Limits(max_connections=None))


def call_partner(key: str, body: dict[str, object]) -> str:
    if not PARTNER_URL:
        return slow_stand_in(key)
    reply = client.post(PARTNER_URL, json=body, headers={"Idempotency-Key": key})
    return str(reply.raise_for_status().json()["id"])


def slow_stand_in(key: str) -> str:
    """Takes the partner's place when there is none, so that the example runs offline."""
    time.sleep(STAND_IN_SECONDS)
    return f"stand-in-{key[-8:]}"
