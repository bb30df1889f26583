"""Teach your taste by choosing between pairs of a folder's images, in the browser."""

import logging
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from ..errors import InputError
from ..extras import require
from .options import add_device, add_model, add_target, load_scorer
from .terminal import Unread, progress_bar, say


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    words = "the taste file; one that exists is added to (default: FOLDER/taste.safetensors)"
    add_target(parser, words, required=False)
    parser.add_argument(
        "--database", type=Path, metavar="FILE", help="where the choices go (default: FOLDER/picks.sqlite)"
    )
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    add_model(parser)
    add_device(parser)


def run(options: Namespace) -> None:
    require("flask", "label")
    waitress = require("waitress", "label")
    from ..labelling.owners import DEFAULT_TASTE
    from ..labelling.server import HOST, create_app
    from ..labelling.session import Session

    if not options.folder.is_dir():
        raise InputError(f"There is no folder at {options.folder}. Give a folder of images.")
    taste = options.output or options.folder / DEFAULT_TASTE
    database = options.database or options.folder / "picks.sqlite"
    with progress_bar(None) as progress:
        scorer = load_scorer(options, taste)
        session = Session(scorer, options.folder, database, taste, Unread(), progress, say)
    with closing(session):
        app, page = create_app(session)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page's images arrive together
        try:
            server = waitress.create_server(app, host=HOST, port=options.port)
        except (OSError, OverflowError) as error:
            raise InputError(f"Can't listen on port {options.port} ({error}). Leave --port out.") from error
        address = f"http://{HOST}:{server.effective_port}{page}"
        print(address, flush=True)
        say("Open that address to choose. Every choice is saved at once; press Ctrl-C here to stop.")
        if not options.no_browser:
            # Some browsers return only once they are closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        server.run()
    if taste.exists():
        say(f"Your taste is in {taste}. Pass it as --taste, or put it in ComfyUI's models/aesthetic/tastes.")
