"""Posts and follows jobs from another program, such as a Django or FastAPI app."""

from passoff.client.awaited import AsyncClient, File
from passoff.client.blocking import Client

__all__ = ["AsyncClient", "Client", "File"]
