"""Turns every error into a problem+json reply, with its cause and its fix."""

from __future__ import annotations

import json
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from treering.errors import InvalidInput, LimitExceeded, TreeringError
from treering.service.schemas.common import Problem
from treering.service.schemas.fields import describe

MEDIA_TYPE = "application/problem+json"
_REFERENCE = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    # FastAPI builds a validator for each model of each route, so one status names the model and the others refer to it.
    status: {"description": description, **({"model": Problem} if status == 422 else _REFERENCE)}
    for status, description in {
        401: "No valid token, where tokens are required",
        403: "The token does not allow it, or the Origin is foreign",
        404: "An unknown id",
        409: "A conflict: a cycle, a lost claim, an ambiguous name",
        413: "Input past a limit",
        422: "Bad input",
        429: "Too many requests; see Retry-After",
    }.items()
}


def problem(status: int, cause: str, fix: str, title: str = "", **extra: object) -> Response:
    """Returns a problem+json reply. `extra` holds further fields for programs, such as the `holder` of a claim."""
    title = title or HTTPStatus(status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "detail": f"{cause} {fix}".strip()}
    return Response(json.dumps(body | {"cause": cause, "fix": fix} | extra), status, media_type=MEDIA_TYPE)


def from_error(error: TreeringError) -> Response:
    """Returns the reply for one of Treering's own errors."""
    response = problem(error.status, error.cause, error.fix, error.title, **error.extra)
    if "retry_after" in error.extra:
        response.headers["Retry-After"] = str(error.extra["retry_after"])
    return response


def install(api: FastAPI) -> None:
    """Adds the exception handlers that answer every kind of failure as problem+json."""

    @api.exception_handler(TreeringError)
    async def _refused(request: Request, error: TreeringError) -> Response:
        return from_error(error)

    @api.exception_handler(RequestValidationError)
    async def _invalid(request: Request, error: RequestValidationError) -> Response:
        faults = error.errors()
        if faults[0]["type"] == "json_invalid":
            return from_error(
                InvalidInput(f"The body is not JSON: {faults[0]['ctx']['error']}.", "Send a JSON object.")
            )
        if faults[0]["type"] == "missing" and faults[0]["loc"] == ("body",):
            return from_error(InvalidInput("The body is missing.", "Send a JSON object with the route's fields."))
        if too_long := [fault for fault in faults if fault["type"] in ("string_too_long", "too_long")]:
            return from_error(
                LimitExceeded(f"{describe(too_long).replace(' after validation', '')}.", "Send it in smaller pieces.")
            )
        return from_error(InvalidInput(f"{describe(faults)}.", "/openapi.json describes every field."))

    @api.exception_handler(HTTPException)
    async def _unrouted(request: Request, error: HTTPException) -> Response:
        if error.status_code == HTTPStatus.BAD_REQUEST:
            return from_error(InvalidInput("The body cannot be read as JSON.", "Send a JSON object, in UTF-8."))
        cause = f"{request.method} {request.url.path[:200]}: {error.detail}."
        response = problem(error.status_code, cause, "/openapi.json lists the routes.")
        response.headers.update(error.headers or {})
        return response

    @api.exception_handler(Exception)
    async def _crashed(request: Request, error: Exception) -> Response:
        return problem(500, f"Treering failed ({type(error).__name__}).", "Please report it, with service.log.")
