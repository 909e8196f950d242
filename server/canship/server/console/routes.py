"""Serves the console's files. They contain no data, so they need no token."""

import mimetypes
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

_HEADERS = {
    # With no Trusted Types policy, the browser rejects every string assigned as markup.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",  # Revalidates, so that an upgrade never mixes old and new modules.
}

# Windows may have it registered as plain text, which no browser runs as a module.
mimetypes.add_type("text/javascript", ".js")


class _ConsoleFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_HEADERS)
        return response


_FILES = _ConsoleFiles(directory=Path(__file__).with_name("static"))


async def _get_index_page(request: Request) -> Response:
    return await _FILES.get_response("index.html", request.scope)


CONSOLE_ROUTES = [Route("/", _get_index_page), Mount("/console", _FILES)]
