"""The routes behind the gallery and the sidebar. Each takes and gives JSON, and never a path."""

from typing import Any

from ...scorer import AestheticError, InputError
from .. import host, names
from ..privacy import without_paths
from . import clicks
from .batches import RECENT

Body = dict[str, Any]
_LATEST = 8  # clicks of each taste that come with a picture
_LONGEST_ID = 200


def state(_: Body) -> Body:
    batches, places = RECENT.listed()
    kinds = {(batch.taste, batch.head.backbone.name): batch for batch in batches}
    targets = {kind: clicks.target_of(batch) for kind, batch in kinds.items()}
    library = names.tastes()
    choices, name = library.choices(), library.chosen()
    family = [each for each in library.family() if each in choices or each in targets.values()]
    tastes = {each: clicks.summary(each) for each in dict.fromkeys([*family, *targets.values()])}
    pictures = {tile["picture"]: tile["small"] for batch in batches for tile in batch.tiles}
    for taste in tastes.values():
        for click in taste["clicks"][:_LATEST]:
            click["small"] = pictures.get(click["picture"])
    return {
        "chosen": name,
        "family": family,
        "choices": choices,
        "tastes": tastes,
        "places": [[*place, batch] for place, batch in places.items()],
        "batches": [
            {
                "id": batch.id,
                "version": batch.version,
                "title": batch.title,
                "time": batch.time,
                "taste": targets[batch.taste, batch.head.backbone.name],
                "wired": batch.taste is not None,
            }
            for batch in batches
        ],
    }


def batch(body: Body) -> Body:
    found = RECENT.get(body.get("batch"))
    return {"version": found.version, "note": found.note, "ranked_by": found.ranked_by, "tiles": found.tiles}


def mark(body: Body) -> Body:
    """Marks an image: a `value` of 1 is a favourite, -1 a dislike, and 0 takes either back."""
    found = RECENT.get(body.get("batch"))
    image, value = body.get("image"), body.get("value")
    among = body.get("among", [tile["index"] for tile in found.tiles])
    numbers = [image, value, *among] if isinstance(among, list) else [None]
    if any(type(number) is not int for number in numbers) or value not in (1, 0, -1):
        raise InputError("A mark needs whole numbers: image, a value of 1, -1 or 0, and a list for among.")
    taste = _text(body, "taste") if "taste" in body else clicks.target_of(found)
    clicks.mark(found, body["image"], value, among, taste)
    return _changed()


def undo(body: Body) -> Body:
    names.tastes().take_back(_text(body, "taste"), _text(body, "picture"))
    clicks.settle_later(body["taste"])
    return _changed()


def choose(body: Body) -> Body:
    """Chooses the taste that clicks go to, which a new name starts."""
    names.tastes().choose(_text(body, "taste"))
    return _changed()


def place(body: Body) -> Body:
    """Notes that a node shows a batch from an earlier run, since the host's cache answered for it."""
    RECENT.show_at(RECENT.get(body.get("batch")), (_text(body, "workflow"), _text(body, "node")))
    return _changed()


def _text(body: Body, name: str) -> str:
    value = body.get(name)
    if not isinstance(value, str) or len(value) > _LONGEST_ID:
        raise InputError(f"{name} must be a text of up to {_LONGEST_ID} characters.")
    return value


def _changed() -> Body:
    host.announce()  # for other tabs
    return {}


def _discreet(route: host.Route) -> host.Route:
    def answer(body: Body) -> Body:
        try:
            return route(body)
        except AestheticError as error:
            error.args = (without_paths(error),)
            raise

    return answer


ROUTES = {route.__name__: _discreet(route) for route in (state, batch, mark, undo, choose, place)}
