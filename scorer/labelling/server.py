"""The labelling page's server. It answers only its own page, on loopback."""

import io
import secrets
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, jsonify, request, send_from_directory

from ..display.sheet import thumbnail
from ..errors import AestheticError, ImageError, InputError
from .session import Session

HOST = "127.0.0.1"
_PAGE = Path(__file__).parent / "page"
_SIDES = {"full": 8192, "large": 1400, "small": 240}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; "
    "form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(session: Session) -> tuple[Flask, str]:
    """The app, and the path of its page.

    The path is a secret, which keeps out other sites and the machine's other users.
    """
    app = Flask(__name__, static_folder=None)
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=1024)
    root = f"/{secrets.token_urlsafe(16)}/"

    @app.before_request
    def refuse_other_sites() -> None:
        if request.origin not in (None, request.host_url.rstrip("/")):
            abort(403)

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(AestheticError)
    def explain(error: AestheticError) -> tuple[Response, int]:
        if isinstance(error, InputError):
            return jsonify(error=str(error)), 400
        session.note(str(error))  # these hold paths, which stay off the page
        return jsonify(error="That could not be saved. The terminal says why, and what to do."), 500

    @app.errorhandler(ImageError)
    def lack(_: ImageError) -> tuple[Response, int]:
        return jsonify(error="That image can't be read any more."), 404

    @app.get(root, defaults={"name": "index.html"})
    @app.get(f"{root}page/<name>")
    def page(name: str) -> Response:
        # Stated, because Windows may have another type registered for an extension.
        types = {"index.html": "text/html", "label.js": "text/javascript", "label.css": "text/css"}
        return send_from_directory(_PAGE, name, mimetype=types.get(name) or abort(404))

    @app.get(f"{root}state")
    def state() -> Response:
        return jsonify(session.state())

    @app.post(f"{root}choice")
    def choice() -> Response:
        body: Any = request.get_json()
        if not isinstance(body, dict):
            abort(400)
        turn, label = str(body.get("turn")), str(body.get("label"))
        if label == "undo":
            session.undo(turn)
        elif label == "start_over":
            session.start_over(turn)
        else:
            session.choose(turn, label)
        return jsonify(session.state())

    @app.get(f"{root}image/<any(full, large, small):size>/<int:image>")
    def picture(size: str, image: int) -> Response:
        # By number, never by name; and drawn afresh, so that only pixels leave the folder.
        if image >= len(session.paths) or not session.paths[image].resolve().is_relative_to(session.folder):
            abort(404)
        file = io.BytesIO()
        thumbnail(session.paths[image], _SIDES[size], enlarge=False).save(
            file, "JPEG", quality=93, subsampling=0
        )
        return Response(
            file.getvalue(), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"}
        )

    return app, root
