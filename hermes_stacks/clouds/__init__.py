"""Clients for the providers behind Hermes's cloud backends. `base.py` says what they promise."""

from collections.abc import Mapping

from hermes_stacks.clouds.base import CloudClient
from hermes_stacks.clouds.daytona import DaytonaClient
from hermes_stacks.clouds.errors import SetupError
from hermes_stacks.clouds.modal import ModalClient
from hermes_stacks.clouds.retries import Options
from hermes_stacks.clouds.vercel import VercelClient

_CLIENTS: dict[str, type[CloudClient]] = {
    client.backend: client for client in (ModalClient, DaytonaClient, VercelClient)
}


def client_for(backend: str, credentials: Mapping[str, str], options: Options | None = None) -> CloudClient:
    """Makes a client without contacting anyone.

    `credentials` is keyed like Hermes's `.env`. Pass the whole of it, so that what is proven is what
    Hermes will use. These names are read:

    modal           MODAL_TOKEN_ID, MODAL_TOKEN_SECRET; optionally MODAL_ENVIRONMENT, MODAL_SERVER_URL
    daytona         DAYTONA_API_KEY; optionally DAYTONA_TARGET, DAYTONA_API_URL
    vercel_sandbox  VERCEL_TOKEN, VERCEL_PROJECT_ID, VERCEL_TEAM_ID

    This process's environment supplies no credential, but it may move an endpoint, and then it wins:
    MODAL_SERVER_URL, DAYTONA_API_URL, HERMES_STACKS_VERCEL_API_URL.
    """
    if backend not in _CLIENTS:
        raise SetupError(f"{backend} is not a cloud backend; use one of {', '.join(sorted(_CLIENTS))}.")
    return _CLIENTS[backend](credentials, options or Options())
