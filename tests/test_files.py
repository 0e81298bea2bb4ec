"""Replacing a file whole, whatever happens to the writer."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest

from support.processes import posix_only, python
from ulmc.support.files import atomic_write, when_free


def write(path, content):
    with atomic_write(path) as file:
        file.write(content)


@pytest.mark.parametrize(
    "mode", [0o640, pytest.param(0o440, marks=posix_only("way to replace a read-only file"))]
)
def test_kills_leave_one_temporary_file_and_its_claim_until_the_next_write(tmp_path, mode):
    code = """
        import os
        from ulmc.support.files import atomic_write
        with atomic_write(sys.argv[1]):
            os._exit(9)
    """
    write(path := tmp_path / "policy", b"old")
    path.chmod(mode)
    permissions = path.stat().st_mode
    for _ in range(3):
        with python(code, path) as child:
            assert child.wait() == 9
    assert (path.read_bytes(), len(os.listdir(tmp_path))) == (b"old", 3)
    write(path, b"new")
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"new", ["policy"])
    assert path.stat().st_mode == permissions


def test_a_failed_write_over_a_read_only_file_leaves_nothing(tmp_path):
    write(path := tmp_path / "policy", b"old")
    path.chmod(0o440)
    with pytest.raises(TypeError):
        write(path, "text")
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["policy"])


def test_a_file_is_replaced_although_a_reader_has_it_open_for_a_while(tmp_path):
    write(path := tmp_path / "policy", b"old")
    with open(path, "rb") as reader:
        threading.Timer(0.3, reader.close).start()
        write(path, b"new")
    assert path.read_bytes() == b"new"


def test_a_leftover_that_cannot_be_removed_is_passed_over(tmp_path):
    (tmp_path / "policy.saving-0.tmp").mkdir()
    write(tmp_path / "policy", b"new")
    assert sorted(os.listdir(tmp_path)) == ["policy", "policy.saving-0.tmp"]


def test_writers_at_once_never_mix_or_fail(tmp_path):
    def work(byte):
        for _ in range(100):
            write(tmp_path / "policy", bytes([byte]) * 20_000)
            content = when_free((tmp_path / "policy").read_bytes)
            assert content == content[:1] * 20_000

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert os.listdir(tmp_path) == ["policy"]


def test_a_file_system_without_locks_is_written_too(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock, "lock_descriptor", refuse)
    with atomic_write(tmp_path / "policy") as file:
        write(tmp_path / "policy", b"first")
        file.write(b"last")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"last"]


@posix_only("way to sync a folder")
def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    path, synced = tmp_path / "policy", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    write(path, b"new")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@posix_only("limit on a file's size")
def test_a_write_error_names_the_file_and_leaves_nothing(tmp_path):
    code = """
        import resource
        from ulmc.support.files import atomic_write
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        try:
            with atomic_write(sys.argv[1]) as file:
                file.write(bytes(1000))
        except OSError as error:
            print(error.filename, end="")
    """
    with python(code, tmp_path / "policy") as child:
        assert child.stdout.read().decode() == str(tmp_path / "policy")
    assert os.listdir(tmp_path) == []
    with pytest.raises(FileNotFoundError, match=r"absent/policy'"):
        write(tmp_path / "absent" / "policy", b"")
