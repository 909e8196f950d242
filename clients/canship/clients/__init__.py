"""Calls a canship gateway. Needs only grpcio and protobuf."""

from canship.clients.client import AsyncClient, Client
from canship.clients.connection import BadOption, Options
from canship.clients.conversion import Record

__all__ = ["AsyncClient", "BadOption", "Client", "Options", "Record"]
