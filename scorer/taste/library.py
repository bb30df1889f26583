"""A folder of tastes: finding, choosing, teaching, renaming and removing them by name."""

import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from ..backbones.settings import plain_torch
from ..backbones.spec import BackboneSpec
from ..errors import AestheticError, InputError
from ..heads.head import Head
from ..storage.files import FileKind, replacing
from .inbox import Inbox, Mark
from .learner import measured, taste_of
from .names import DEFAULT, LONGEST, counterpart, counterparts, is_plain, original
from .picks import Picks, check_pick_count, merge
from .settler import Settler
from .taste import Taste, blend_is_closed, check_backbone, locked
from .tastefile import Outline
from .writes import move, save_into

__all__ = ["DEFAULT", "Inbox", "Library", "Mark", "Settler", "measured", "save_into"]

_SUFFIX = ".safetensors"
_REMEMBERED = 50  # names, so that a new taste stays listed before its first click gives it a file
# A removed taste's file, or the hidden folder of its waiting clicks.
_REMOVED = re.compile(r"\.?(?P<file>(?P<name>.+)\.\w+\.(?P<number>\d+)\.removed)(\.clicks)?")
_CHOICE = FileKind("list of chosen tastes", lambda _: True)


class Library:
    """The tastes in some folders, which threads and processes may share. New ones go into the first."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._choice = folders[0] / ".chosen.json"  # its lock also keeps clicks and renames apart

    def files(self) -> dict[str, Path]:
        """Lists each taste's file by name, also where it has only waiting clicks so far."""
        found: dict[str, Path] = {}
        for folder in self._folders:
            for path in sorted(folder.rglob("*")):
                if path.suffix == ".click":
                    path = path.parent.parent / path.parent.stem.removeprefix(".")
                is_named_so = path.suffix.lower() == _SUFFIX and not path.name.startswith(".")
                if is_named_so and (path.is_file() or Inbox(path).files()):
                    found.setdefault(path.relative_to(folder).with_suffix("").as_posix(), path)
        return found

    def is_name(self, name: str) -> bool:
        return is_plain(name) or name in self.files()

    def name(self, text: str) -> str:
        """Reads a name as a person typed it, and refuses one that could lead out of the folders."""
        name = text.strip().removesuffix(_SUFFIX)
        if not self.is_name(name):
            raise InputError(
                f"{name!r} can't name a taste. Use up to {LONGEST} characters, with no dot at the start, "
                'and none of < > : " / \\ | ? *'
            )
        return name

    def path(self, name: str) -> Path:
        """Finds where the taste of this name is, or will be."""
        name = self.name(name)
        return self.files().get(name) or self._folders[0] / f"{name}{_SUFFIX}"

    def name_of(self, taste: Taste) -> str | None:
        """Names the stored taste that this one grew from, if any."""
        if taste.loaded is None:
            return None
        path = taste.loaded[0]
        return next((name for name, file in self.files().items() if file.resolve() == path), path.stem)

    def waiting(self, name: str) -> list[Path]:
        """Lists the files of the clicks that are not in the taste's own file yet."""
        return Inbox(self.path(name)).files()

    def outline(self, name: str) -> Outline | None:
        return Inbox(self.path(name)).outline()

    def load(self, name: str) -> Taste | None:
        path = self.path(name)
        return Taste.load(path) if Inbox(path).has_taste() else None

    @plain_torch()
    def joined(self, name: str, stored: Taste | None, given: Taste | None, head: Head) -> Taste:
        """Joins what `load` gave for a name with another taste: as one person's, or blended if either is."""
        path, own = self.path(name), Taste.empty(head.backbone) if stored is None else stored
        taste = own
        if given:
            given.check_backbone(own.backbone)
            if given.is_blend or own.is_blend:
                return Taste.blend([given, own]) if own else given
            base = given.base_at(path) or Picks.none(own.backbone.layout)
            taste = taste_of(head, merge(base, own.picks, given.picks))
        return taste if taste.is_blend else replace(measured(head, taste), loaded=(path.resolve(), own.picks))

    def record(self, name: str, mark: Mark) -> None:
        """Stores a click at once, as a waiting one. It refuses now what the taste could not take later."""
        name = self.name(name)
        with locked(self._choice):
            inbox = Inbox(self.path(name))
            outline = inbox.outline(mark)
            assert outline is not None
            check_backbone(outline.backbone, mark.backbone)
            if outline.is_blend:
                raise blend_is_closed()
            if mark.value:
                check_pick_count(outline.size)
            inbox.add(mark)

    def take_back(self, name: str, picture: str) -> None:
        """Takes back the click on the picture with this hash, if there is one."""
        outline = self.outline(name)
        if outline and any(click.picture == picture for click, _ in outline.clicks):
            self.record(name, Mark.withdrawal(outline.backbone, picture))

    def chosen(self) -> str:
        return self._history()[0]

    def choices(self) -> list[str]:
        return sorted({*self._history(), *self.files()}, key=str.casefold)

    def choose(self, name: str) -> None:
        name = self.name(name)
        with locked(self._choice):
            history, removed = self._stored_choice()
            self._commit({}, [name, *history], removed - {name})

    def family(self) -> list[str]:
        """Lists every name that `chosen_for` may give, in the order that it prefers them."""
        name = self.chosen()
        first = original(name, self.files())
        return list(dict.fromkeys([name, first, *counterparts(first), *counterparts(name)]))

    def chosen_for(self, backbone: BackboneSpec) -> str:
        """Names the chosen taste or, if that belongs to another model, its counterpart on this one."""
        name = self.chosen()
        first = original(name, self.files())
        if name == first and self._backbone(name) is None:
            return name
        new = counterpart(first, backbone)
        options = (name, first, new, counterpart(name, backbone))
        return next((each for each in options if self._backbone(each) == backbone), new)

    def rename(self, name: str, new: str) -> None:
        """Renames a taste and its counterparts, in the choice too. It never replaces another."""
        name, new = self._known(name), self.name(new)
        # The taste itself goes last, so that a rename which was cut short can be given again.
        pairs = zip([*counterparts(name), name], [*counterparts(new), new], strict=True)
        names = {old: each for old, each in pairs if old != each}
        with locked(self._choice):
            files, (history, removed) = self.files(), self._stored_choice()
            for old, each in names.items():
                if each in files and (old in files or old == name):
                    raise InputError(f"There is a taste named {each!r} already. Rename or remove that first.")
            moves = {
                files[old]: self._beside(files[old], each) for old, each in names.items() if old in files
            }
            # A removed taste keeps its place in the choice, unless its name is now taken.
            taken = removed.intersection(names.values())
            history = [old if old in removed else names.get(old, old) for old in history if old not in taken]
            self._commit(moves, history, removed - taken)

    def remove(self, name: str) -> None:
        """Sets a taste and its counterparts aside, as NAME.safetensors.NUMBER.removed, for `restore`."""
        name = self._known(name)
        names = [*counterparts(name), name]
        with locked(self._choice):
            files, (history, removed) = self.files(), self._stored_choice()
            number = max([time.time_ns(), *(last + 1 for last, _, _ in self._removals())])
            paths = [files[each] for each in names if each in files]
            moves = {path: path.with_name(f"{path.name}.{number}.removed") for path in paths}
            self._commit(moves, history, removed | {*names})

    def removed(self) -> list[str]:
        """Lists the names that `restore` takes, the latest first."""
        return list(dict.fromkeys(name for _, name, _ in self._removals()))

    def restore(self, name: str) -> None:
        """Undoes the latest removal that took this taste. It is chosen again, unless another was since."""
        with locked(self._choice):
            removals, (history, removed) = self._removals(), self._stored_choice()
            latest = next((number for number, each, _ in removals if each == name), None)
            if latest is None:
                raise InputError(f"No taste named {name!r} was removed. Check the name.")
            paths = {each: path for number, each, path in removals if number == latest}
            moves = {path: path.with_suffix("").with_suffix("") for path in paths.values()}
            self._commit(moves, history, removed - {*paths, original(name, paths)})

    def _removals(self) -> list[tuple[int, str, Path]]:
        """Lists the number, former name and file of each removed taste, the latest first."""
        found = set()
        for folder in self._folders:
            for path in folder.rglob("*.removed*"):
                if match := _REMOVED.fullmatch(path.name):
                    name = (path.parent.relative_to(folder) / match["name"]).as_posix()
                    found.add((int(match["number"]), name, path.with_name(match["file"])))
        return sorted((each for each in found if each[2].exists() or Inbox(each[2]).files()), reverse=True)

    def _beside(self, path: Path, name: str) -> Path:
        """The place for a renamed taste: at the top of the folder that it is in, and so on the same disk."""
        return next(folder for folder in self._folders if path.is_relative_to(folder)) / f"{name}{_SUFFIX}"

    def _known(self, name: str) -> str:
        name = self.name(name)
        if name not in self.choices():
            raise InputError(f"There is no taste named {name!r}. Check the name.")
        return name

    def _backbone(self, name: str) -> BackboneSpec | None:
        with suppress(AestheticError):  # a damaged file is reported where it is used
            if outline := self.outline(name):
                return outline.backbone
        return None

    def _history(self) -> list[str]:
        history, removed = self._stored_choice()
        return [name for name in history if name not in removed]

    def _stored_choice(self) -> tuple[list[str], set[str]]:
        """Reads the names that were chosen, the latest first, and those of them that were removed since."""
        history: list[str] = []
        removed: set[str] = set()
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            stored = json.loads(self._choice.read_bytes())
            removed = set(stored.get("removed", []))
            history = [name for name in stored["chosen"] if name in removed or self.is_name(name)]
        if removed.issuperset(history):
            return [*history, DEFAULT], removed - {DEFAULT}
        return history, removed

    def _commit(self, moves: Mapping[Path, Path], history: Iterable[str], removed: set[str]) -> None:
        """Moves tastes and stores the choice. After an error, the tastes are where they were."""
        chosen = list(dict.fromkeys(history))[:_REMEMBERED]
        stored = {"format": 1, "chosen": chosen, "removed": sorted(removed.intersection(chosen))}
        with ExitStack() as undo:
            for old, new in moves.items():
                move(old, new)
                undo.callback(move, new, old)
            with replacing(self._choice, _CHOICE) as file:
                file.write(json.dumps(stored).encode())
            undo.pop_all()
