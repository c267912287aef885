"""The routes, and running them."""

import base64
import json
import socket
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import uvicorn
from fastapi import FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from textcontrast.console import log
from textcontrast.errors import InputError, first_line
from textcontrast.search.index import Index, Mode
from textcontrast.search.server.batching import Batcher
from textcontrast.search.server.guard import Guard, error_response, is_loopback

MAX_QUERIES = 64
MAX_INPUTS = 2048
MAX_HITS = 1000
MAX_QUERY_CHARACTERS = 100_000


class SearchSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not be ignored

    k: int = Field(10, ge=1, le=MAX_HITS)
    mode: Mode | None = None
    index: str | None = None


class Search(SearchSettings):
    query: str | list[str]
    where: dict[str, Any] | None = None


class SearchLink(SearchSettings):
    q: str


class Embeddings(BaseModel):
    input: str | list[str]
    model: str | None = None
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    role: Literal["query", "document"] | None = None


def create_app(indexes: Sequence[Index], api_key: str | None = None, mode: Mode = "semantic") -> FastAPI:
    names = [index.path.name for index in indexes]
    named = {
        name if names.count(name) == 1 else f"{name} ({n})": index
        for n, (name, index) in enumerate(zip(names, indexes, strict=True), 1)
    }
    app = FastAPI(title="textcontrast", docs_url=None, redoc_url=None)  # those pages load scripts from the internet
    app.add_middleware(Guard, api_key=api_key)
    batcher = Batcher()

    def choose(name: str | None) -> tuple[str, Index]:
        name = name or next(iter(named))
        if name in named:
            return name, named[name]
        raise HTTPException(404, f"There is no index {name!r:.80}. There are: {', '.join(named)}.")

    @app.get("/api/indexes")
    def describe() -> dict[str, Any]:
        return {"mode": mode, "indexes": [{"name": name} | index.info() for name, index in named.items()]}

    @app.post("/api/search")
    async def search(request: Search) -> JSONResponse:
        name, index = choose(request.index)
        queries = _batch(request.query, MAX_QUERIES)
        if sum(map(len, queries)) > MAX_QUERY_CHARACTERS:
            raise HTTPException(413, f"The queries are over the limit of {MAX_QUERY_CHARACTERS:,} characters.")
        run = partial(index.search, k=request.k, where=request.where, mode=request.mode or mode)
        found = await batcher.run(repr((name, run.keywords)), queries, run)
        hits = [[hit.brief() for hit in row] for row in found]
        return _Json({"index": name, "hits": hits[0] if isinstance(request.query, str) else hits})

    @app.get("/api/search")
    async def search_by_link(link: Annotated[SearchLink, Query()]) -> JSONResponse:
        return await search(Search(query=link.q, k=link.k, mode=link.mode, index=link.index))

    @app.get("/api/document")
    def document(id: str, index: str | None = None) -> JSONResponse:
        if found := choose(index)[1].get(id):
            return _Json(vars(found))
        raise HTTPException(404, f"There is no document {id!r:.80}.")

    @app.get("/v1/models")
    def models() -> dict[str, Any]:
        return {
            "object": "list",
            "data": [{"id": n, "object": "model", "created": 0, "owned_by": "textcontrast"} for n in named],
        }

    @app.post("/v1/embeddings")
    def embeddings(request: Embeddings) -> JSONResponse:
        # A lone index answers to any model name, since OpenAI's clients always send one.
        encoder = choose(request.model if len(named) > 1 else None)[1].encoder
        texts = _batch(request.input, MAX_INPUTS)
        vectors = encoder.encode(texts, request.role, dim=request.dimensions)
        values = (
            [base64.b64encode(v).decode() for v in vectors] if request.encoding_format == "base64" else vectors.tolist()
        )
        data = [{"object": "embedding", "index": number, "embedding": value} for number, value in enumerate(values)]
        tokens = int(encoder.tokenizer(texts, encoder.checkpoint.prompt(request.role)).lengths.sum())
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return _Json({"object": "list", "data": data, "model": encoder.checkpoint.public_name, "usage": usage})

    @app.exception_handler(InputError)
    @app.exception_handler(HTTPException)
    @app.exception_handler(RequestValidationError)
    def refuse(_: Request, error: Exception) -> JSONResponse:
        if isinstance(error, RequestValidationError):
            problems = (
                f"{'.'.join(map(str, problem['loc'][1:2])) or 'The body must be application/json'}: {problem['msg']}"
                for problem in error.errors()[:3]
            )
            return error_response(400, "; ".join(problems))
        return (
            error_response(error.status_code, error.detail)
            if isinstance(error, HTTPException)
            else error_response(400, str(error))
        )

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()  # escaped, so that any stored string can be sent


def _batch(texts: str | list[str], most: int) -> list[str]:
    texts = [texts] if isinstance(texts, str) else texts
    if not 1 <= len(texts) <= most:
        raise HTTPException(413 if texts else 400, f"Send from 1 to {most:,} texts at a time.")
    return texts


def serve(
    indexes: Sequence[Index],
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    mode: Mode = "semantic",
) -> None:
    if not api_key and not is_loopback(host):
        raise InputError(
            f"On {host!r}, other machines could read the documents. Set TEXTCONTRAST_API_KEY or --api-key."
        )
    for index in indexes:  # a missing model fails now, and the first search is as quick as the rest
        index.search("ready", mode=mode)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({first_line(error)}). Try another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info("Search at http://%s:%d (Ctrl-C stops)", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
    # No access log: it would record what people search for.
    uvicorn.Server(uvicorn.Config(create_app(indexes, api_key, mode), log_level="warning", access_log=False)).run(
        [listener]
    )
