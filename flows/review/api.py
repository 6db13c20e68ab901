"""The app's page, and the questions and decisions that it sends. No request names a file."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from catalogs.pages.shell import render_page
from catalogs.store.disclosure import shown_run
from catalogs.store.statistics import score_title
from catalogs.wording import counted, spell_time
from configs.errors import SpeechwashError
from flows.review.clip_view import clip_view
from flows.review.session import Review
from flows.review.wording import cell

ASSETS = ("review.css", "requests.js", "panel.js", "lists.js", "filters.js", "commands.js")
_LONGEST_CELL = 300
_FIRST_COLUMNS = ["id", "text", "speaker", "duration", "outcome"]


class _Filter(BaseModel):
    where: str = ""
    search: str = ""


class _Listing(_Filter):
    order_by: str | None = None
    descending: bool = False
    offset: int = Field(0, ge=0, lt=2**40)
    limit: int = Field(100, ge=0, le=500)


class _Plot(_Filter):
    column: str


class _Clip(BaseModel):
    place: int
    may_enhance: bool = False


class _Voice(BaseModel):
    speaker: str


class _Verdict(BaseModel):
    kind: Literal["keep", "reject", "take"]
    place: int


class _Correction(BaseModel):
    place: int
    text: str


class _Renaming(_Voice):
    name: str


class _Nothing(BaseModel):
    pass


def build_api(review: Review) -> Starlette:
    table = review.table

    def clips(asked: _Listing) -> dict[str, Any]:
        page = table.page(**asked.model_dump())
        told = f"{counted(page.clips)}, {spell_time(page.seconds)}"
        return {"rows": [_cells(row) for row in page.rows], "total": page.clips, "told": told}

    def voices(asked: _Listing) -> dict[str, Any]:
        found = review.voices(asked.where, asked.search, asked.offset, asked.limit)
        for row in found["rows"]:
            row |= {"time": spell_time(row["seconds"]), "score": cell(row["score"])}
        return found | {"told": counted(found["total"], "voice")}

    def decided(told: str, place: int | None) -> dict[str, Any]:
        row = None if place is None else _cells(review.row(place))
        return {"told": told, "row": row, "decisions": len(table.decisions.standing)}

    def decide(asked: _Verdict) -> dict[str, Any]:
        act = {"keep": review.keep, "reject": review.reject, "take": review.take_other}[asked.kind]
        return decided(act(asked.place), asked.place)

    def page(_: Request) -> Response:
        return HTMLResponse(_page(review))

    return Starlette(
        routes=[
            Route("/", page),
            _route("clips", _Listing, clips),
            _route("clip", _Clip, lambda a: clip_view(review, a.place, a.may_enhance)),
            _route("plot", _Plot, lambda a: review.plot(a.column, a.where, a.search)),
            _route("voices", _Listing, voices),
            _route("samples", _Voice, lambda a: review.samples(a.speaker)),
            _route("decide", _Verdict, decide),
            _route(
                "correct", _Correction, lambda a: decided(review.correct(a.place, a.text), a.place)
            ),
            _route("rename", _Renaming, lambda a: decided(review.rename(a.speaker, a.name), None)),
            _route("undo", _Nothing, lambda _: decided(*review.undo())),
        ]
    )


def _route(name: str, form: type[BaseModel], answer: Callable[[Any], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            asked = form.model_validate_json(await request.body())
            return JSONResponse(await run_in_threadpool(answer, asked))
        except (SpeechwashError, OSError, ValidationError) as error:
            return JSONResponse({"error": str(error)}, 400)

    return Route(f"/api/{name}", endpoint, methods=["POST"])


def _cells(row: Mapping[str, Any]) -> dict[str, Any]:
    cells = {name: cell(value)[:_LONGEST_CELL] for name, value in row.items()}
    return {"place": row["_place"], "cells": cells}


def _page(review: Review) -> str:
    schema, score = review.table.schema, f"{review.score}_after"
    first = [name for name in (*_FIRST_COLUMNS, score) if name in schema.names]
    columns = [
        {
            "name": name,
            "sql": review.in_a_condition(name),
            "isNumber": pa.types.is_floating(kind) or pa.types.is_integer(kind),
            "isShown": name in first,
        }
        for name in (*first, *(name for name in schema.names if name not in first))
        for kind in [schema.field(name).type]
    ]
    facts = {
        "columns": columns,
        "score": score,
        "scoreTitle": score_title(review.score),
        "decisions": len(review.table.decisions.standing),
    }
    name = shown_run(review.corpus.run)["source"]["name"]
    return render_page("flows.review", "review.html", ASSETS, name=name, facts=facts)
