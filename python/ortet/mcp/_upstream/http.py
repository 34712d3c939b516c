"""The HTTP client under a session. It tells a request that never ran from one that may have."""

import json
from typing import Any

import httpx2
from mcp_types import CONNECTION_CLOSED, INTERNAL_ERROR

# The code of the error for a request that the server turned away unread, as it does not know the
# session. The error's data is the request's method.
SESSION_FORGOTTEN = -31404


def _error(request: httpx2.Request, code: int, message: str) -> httpx2.Response:
    error = {"code": code, "message": message, "data": json.loads(request.content).get("method")}
    return httpx2.Response(
        502, json={"jsonrpc": "2.0", "id": None, "error": error}, request=request
    )


class HttpClient(httpx2.AsyncClient):
    """Gives a failed POST to the SDK as an error in the protocol. So it fails that request alone,
    and the session, with the server's state in it, goes on."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.UnsupportedProtocol) as error:
            return _error(request, INTERNAL_ERROR, f"it was not reached ({type(error).__name__})")
        except httpx2.RequestError as error:
            return _error(request, CONNECTION_CLOSED, f"Connection closed ({type(error).__name__})")
        if response.status_code == 404 and "mcp-session-id" in request.headers:
            await response.aclose()
            return _error(request, SESSION_FORGOTTEN, "it does not know the session")
        return response
