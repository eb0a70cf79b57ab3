"""A stack's proven generations: numbered folders, each with a record and the files, and one link."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.protocol import SECRET_FILES, PlanRecord, Refused
from hermes_stacks.host_agent.system import files
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.migrations.host.generation_record import upgraded

FOLDER, RECORD, CURRENT = "generations", "record.json", "current"
CLAIMED = "claimed.json"  # the stack's claim, as it was when the generation was made
TRANSACTION = "trial"  # the update or restore that is under way
_DIGESTS = "digests.json"  # of the files with secrets, which a key that is replaced by hand would change
IMAGE_ID = "image-id"
KEPT = 5


def numbers(policy: str) -> list[int]:
    return sorted(int(record.parent.name) for record in Path(policy, FOLDER).glob(f"[0-9]*/{RECORD}"))


def current(policy: str) -> int | None:
    link = Path(policy, CURRENT)
    return int(Path(os.readlink(link)).name) if link.is_symlink() else None


def record(policy: str, number: int) -> Any:
    return upgraded(files.read_json(Path(policy, FOLDER, str(number), RECORD)))


def current_record(policy: str) -> Any:
    return upgraded(files.read_json(Path(policy, CURRENT, RECORD)))


def current_plan(policy: str) -> PlanRecord:
    return PlanRecord.of(current_record(policy))


def records(policy: str) -> list[Any]:
    return [record(policy, number) for number in numbers(policy)]


def kept_secret_files(policy: str, number: int | None) -> dict[str, str]:
    """Reads a generation's copies of the files that have secrets, by their names."""
    folder = Path(policy, FOLDER, str(number))
    return {path.name: files.read_text(path) or "" for path in (folder / ".env", *folder.glob(SECRET_FILES))}


def _secret_digests(policy: str, number: int | None) -> dict[str, str]:
    copies = kept_secret_files(policy, number)
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in copies.items()}


def copies_are_intact(policy: str, number: int | None) -> bool:
    """Tells whether a generation's copies of the secrets are as its update wrote them."""
    return bool(
        files.read_json(Path(policy, FOLDER, str(number), _DIGESTS)) == _secret_digests(policy, number)
    )


def make_current(policy: str, number: int | None) -> None:
    link, draft = Path(policy, CURRENT), Path(policy, f".{CURRENT}")
    draft.unlink(missing_ok=True)
    if number is None:
        link.unlink(missing_ok=True)
    else:
        draft.symlink_to(f"{FOLDER}/{number}")
        draft.replace(link)
    files.sync(link.parent)


def add(policy: str, made: dict[str, Any], staged: Path, claim: Any) -> None:
    """Stores a generation, with the files from the folder `staged`.

    The record is written last, since it is what makes a generation.
    """
    folder = Path(policy, FOLDER, str(made["number"]))
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)
    for file in staged.iterdir():
        file.replace(folder / file.name)
    if not (folder / RECORD).exists():
        files.write_json(folder / CLAIMED, claim)
    files.write_json(folder / _DIGESTS, _secret_digests(policy, made["number"]))
    files.write_json(folder / RECORD, made)
    files.sync(folder.parent)


def _stock(policy: str, number: int) -> set[str]:
    """Lists the large files that its roles made for it. A damaged record, being of no use, needs none."""
    try:
        owned = [item for each in record(policy, number)["prepared"]["applied"] for item in each["owned"]]
        return {path for item in owned for path in item.get("stock", [])}
    except (Refused, ValueError, LookupError, TypeError):
        return set()


def prune(policy: str) -> None:
    """Deletes old generations, and the large files that only they need.

    They hold old secrets, so few stay.
    """
    old = [number for number in numbers(policy)[:-KEPT] if number != current(policy)]
    stock = {number: _stock(policy, number) for number in (numbers(policy) if old else ())}
    for number in old:
        remove_tree(Path(policy, FOLDER, str(number)))
    kept = [paths for number, paths in stock.items() if number not in old]
    for path in {path for number in old for path in stock[number]}.difference(*kept):
        files.remove_file(Path(path))


def remove_all(policy: str) -> None:
    make_current(policy, None)
    remove_tree(Path(policy, FOLDER))
