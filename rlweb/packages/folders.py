"""Reads a package from a folder, with its git commit."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rlweb.datafolder import with_home
from rlweb.packages.contents import (
    Contents,
    Entry,
    File,
    Folder,
    Ignore,
    Unacceptable,
    ignoring,
    select,
)


def read_folder(folder: Path) -> Contents:
    root = with_home(folder).resolve()
    try:
        if (root / "rlweb.sqlite3").exists():
            raise Unacceptable("It is an rlweb data folder.")
        contents = select(Folder(partial(_entries, root, root)), _ignores_above(root))
    except OSError as error:
        raise Unacceptable(f"Cannot read {error.filename}: {error.strerror}.") from None
    _note_commit(root, contents)
    return contents


def _work_tree_of(folder: Path) -> Path:
    """Returns the top of the git work tree that holds the folder, or else the folder."""
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), folder)


def project_folder_of(script: Path) -> Path:
    """Returns the script's git work tree, or its own folder if the work tree would leave it out."""
    top = _work_tree_of(script.parent)
    between = [folder for folder in script.parents if folder.is_relative_to(top)]
    is_installed = any((folder / "pyvenv.cfg").exists() for folder in between)
    is_ignored = any(ignore(script.name) for ignore in _rules_above(script.parent))
    return script.parent if is_installed or is_ignored else top


def _entries(root: Path, folder: Path) -> dict[str, Entry]:
    return {path.name: _entry(root, path) for path in folder.iterdir()}


def _entry(root: Path, path: Path) -> Entry:
    if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(root)):
        return "a link to a folder, or out of the package"
    if path.is_dir():
        return Folder(partial(_entries, root, path))
    return File(path.stat().st_size, path.read_bytes) if path.is_file() else "not a plain file"


def _ignores_above(root: Path) -> list[Ignore]:
    """Returns the repository's ignore rules above the folder, but any that leave out all of it."""
    return [ignore for ignore in _rules_above(root) if not (ignore("") or ignore("any.py"))]


def _rules_above(root: Path) -> list[Ignore]:
    top = _work_tree_of(root)
    return [
        ignoring(rules.read_bytes(), _prefixing(root.relative_to(parent)))
        for parent in root.parents[::-1]
        if parent.is_relative_to(top) and (rules := parent / ".gitignore").is_file()
    ]


def _prefixing(folder: Path) -> Callable[[str], str]:
    return lambda path: f"{folder.as_posix()}/{path}"


def _note_commit(root: Path, contents: Contents) -> None:
    """Records the folder's commit, and whether its files differ from it.

    This avoids `git status`, which runs programs that the repository's own config names.
    """
    if not shutil.which("git"):
        return
    commit = _git(root, "rev-parse", "--verify", "--quiet", "HEAD").strip()
    rows = (row.split("\t", 1) for row in _git(root, "ls-tree", "-rz", "HEAD").split("\0") if row)
    committed = {path: about.split()[2] for about, path in rows}
    if not committed.keys() & contents.files.keys():
        return
    kind = "sha1" if len(commit) == 40 else "sha256"
    contents.commit = commit
    contents.is_modified = any(not os.path.lexists(root / path) for path in committed) or any(
        hashlib.new(kind, b"blob %d\0%b" % (len(content), content)).hexdigest()
        != committed.get(path)
        for path, content in contents.files.items()
        if not (root / path).is_symlink()
    )


def _git(folder: Path, *arguments: str) -> str:
    """Returns git's output, or nothing outside a repository."""
    done = subprocess.run(
        ["git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    return os.fsdecode(done.stdout) if done.returncode == 0 else ""
