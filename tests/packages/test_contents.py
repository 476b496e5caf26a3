"""What goes into a snapshot, from a folder or from a zip."""

import contextlib
import subprocess
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.packages import contents
from rlweb.packages.archives import read_zip, write_zip
from rlweb.packages.contents import Unacceptable
from rlweb.packages.folders import read_folder
from tests.files import write_files, zipped

KEPT = {
    "maze.py": "class Maze: ...",
    "levels/__init__.py": "",
    "levels/keep.log": "kept",
    "levels/.gitignore": "!keep.log\n/drafts\n",
    "runs/sweep.py": "",
    "env/world.py": "",
    "données.txt": "é",
    ".gitignore": b"\xef\xbb\xbf*.log\r\ndata/\r\n!\r\n",
}
LEFT = {
    "train.log": "",
    "data/big.npy": "",
    "levels/drafts/one.txt": "",
    "py311/pyvenv.cfg": "",
    "py311/lib/site.py": "",
    "ray_results/PPO/params.json": "",
    "best/rllib_checkpoint.json": "",
    "results/plot.png": "",
    ".env": "KEY=secret",
    "__pycache__/maze.pyc": "",
}
REASONS = {
    ".env": "it may hold secrets",
    "best/": "results",
    "data/": "named in .gitignore",
    "levels/drafts/": "named in .gitignore",
    "py311/": "a virtual environment",
    "ray_results/": "results",
    "results/": "results",
    "train.log": "named in .gitignore",
}


def git(folder, *arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


def test_ignored_files_environments_and_results_are_left_out_with_the_reason(tmp_path):
    found = read_folder(write_files(tmp_path, KEPT | LEFT))
    assert (found.files.keys(), found.left_out) == (KEPT.keys(), REASONS)


@pytest.mark.parametrize(
    "saved",
    [
        lambda files: files,
        lambda files: {f"./{path}": each for path, each in files.items()},
        lambda files: {f"maze-main/{path}": each for path, each in files.items()},
        lambda files: {f"maze\\{path}".replace("/", "\\"): each for path, each in files.items()},
        lambda files: {f"maze/{p}": c for p, c in files.items()} | {"__MACOSX/maze/._maze.py": "x"},
    ],
)
def test_a_zip_however_it_was_made_gives_the_snapshot_of_its_folder(tmp_path, saved):
    folder = read_folder(write_files(tmp_path, KEPT | LEFT))
    assert read_zip(zipped(saved(KEPT | LEFT))).digest == folder.digest


def test_a_lone_python_package_keeps_its_folder():
    files = {"maze/__init__.py": "", "maze/env.py": ""}
    assert read_zip(zipped(files)).files.keys() == files.keys()
    assert list(read_zip(zipped({"src/env.py": ""}), as_is=True).files) == ["src/env.py"]


@pytest.mark.parametrize("path", ["../x.py", "a/../../x.py", "/etc/x.py", "C:\\x.py", "..\\x.py"])
def test_a_path_outside_the_zips_folder_is_refused_by_name(path):
    with pytest.raises(Unacceptable, match=r"x\.py is a path outside the zip's own folder"):
        read_zip(zipped({"maze.py": "", path: ""}))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"\x1f\x8b a tarball", "cannot be read as a zip"),
        (zipped({"a.py": "x" * 999})[:-30], "cannot be read as a zip"),
        (zipped({"notes.txt": ""}), "holds no Python file"),
        (zipped({"a.py": "", "a.py/b.py": ""}), "in the zip twice"),
        (zipped({"a/" * 60 + "b.py": ""}), "nested more than 40 deep"),
        (zipped({"a.py": "", "big.bin": bytes(contents.MAX_BYTES + 1)}), "big.bin holds 90.0"),
    ],
    ids=range(6),
)
def test_a_zip_that_cannot_be_taken_says_why(source, cause):
    with pytest.raises(Unacceptable, match=cause):
        read_zip(source)


def test_an_oversized_folder_is_refused_unread_with_what_weighs_most(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.py": "", "data/x": "", "data/y": ""})
    with (tmp_path / "data/x").open("wb") as sparse:
        sparse.truncate(500 * 1024**3)
    with pytest.raises(Unacceptable, match=r"at most 90.0.MB, and data/ holds 500.0.GB"):
        read_folder(tmp_path)
    (tmp_path / "data/x").write_text("")
    monkeypatch.setattr(contents, "MAX_FILES", 2)
    with pytest.raises(Unacceptable, match="at most 2 files, and data/ holds 2"):
        read_folder(tmp_path)


def test_no_link_brings_in_what_is_outside(tmp_path):
    write_files(tmp_path, {"secret.txt": "secret", "code/a.py": "a"})
    for name, target in {"out.txt": "../secret.txt", "loop": ".", "b.py": "a.py"}.items():
        (tmp_path / "code" / name).symlink_to(target)
    found = read_folder(tmp_path / "code")
    assert (found.files, list(found.left_out)) == (
        {"a.py": b"a", "b.py": b"a"},
        ["loop", "out.txt"],
    )
    link = zipfile.ZipInfo("out.txt")
    link.external_attr = 0o120777 << 16
    assert read_zip(zipped({"a.py": "", link: "/etc/passwd"})).left_out == {"out.txt": "a link"}


@pytest.mark.needs("git")
def test_the_commit_is_noted_with_whether_the_files_differ_from_it(tmp_path):
    write_files(tmp_path, {".gitignore": "*.log\nscratch/", "code/a.py": "", "code/a.log": ""})
    write_files(tmp_path, {"scratch/b.py": ""})
    assert read_folder(tmp_path / "code").commit == ""
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "first")
    git(tmp_path, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    found = read_folder(tmp_path / "code")
    assert (list(found.files), found.is_modified) == (["a.py"], False)
    assert found.commit == git(tmp_path, "rev-parse", "HEAD")
    (tmp_path / "code/a.py").write_text("edited = True")
    assert read_folder(tmp_path / "code").is_modified
    scratch = read_folder(tmp_path / "scratch")
    assert (list(scratch.files), scratch.commit) == (["b.py"], "")
    assert not (tmp_path / "ran").exists()
    assert read_zip(zipped({"a.py": ""}, found.commit.encode())).commit == found.commit


@given(
    st.dictionaries(
        st.from_regex(r"[xyz]/[a-zé ]{1,5}\.py", fullmatch=True), st.binary(), min_size=1
    )
)
def test_a_written_zip_reads_back(files):
    assert read_zip(write_zip(files), as_is=True).files == files


@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=4))
def test_a_damaged_zip_is_refused_or_holds_only_paths_inside(damage):
    source = bytearray(zipped({"a/b.py": "b = 1" * 20, "c.py": "c", ".gitignore": "*.log"}))
    for at, byte in damage:
        source[at % len(source)] = byte
    with contextlib.suppress(Unacceptable):
        paths = read_zip(bytes(source)).files
        assert not any(path.startswith("/") or ".." in path.split("/") for path in paths)
