"""Builds the programs of any version of the project, in one folder, so that only what differs is compiled again."""

import io
import os
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DRIVER_SOURCES = ROOT / "tests/standin"


class Failure(Exception):
    pass


def output_of(*command: str | Path, **variables: str) -> bytes:
    run = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, check=False)
    if run.returncode != 0:
        said = (run.stdout + run.stderr).decode(errors="replace")
        raise Failure(f"{command[0]} failed:\n{said[-8000:]}")
    return run.stdout


def git(*arguments: str, **variables: str) -> str:
    return output_of("git", *arguments, **variables).decode().strip()


def tree_of(commit: str | None) -> str:
    """Git's name for the files of a commit, or for those of the working tree that it does not ignore."""
    if commit is not None:
        try:
            return git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")
        except Failure:
            raise Failure(f"'{commit}' is not a commit") from None
    with tempfile.TemporaryDirectory() as scratch:
        index = shutil.copy2(ROOT / git("rev-parse", "--git-path", "index"), scratch)
        git("add", "--all", GIT_INDEX_FILE=index)
        return git("write-tree", GIT_INDEX_FILE=index)


def lenient(name: str, contents: bytes) -> bytes:
    """The stand-in's values are wrong, and a test must go on to its later kernels all the same."""
    is_test = re.fullmatch(r"tests/.*\.[chi]pp", name)
    return re.sub(rb"\bREQUIRE(?=(_[A-Z_]+)?\()", b"CHECK", contents) if is_test else contents


class Workshop:
    def __init__(self, folder: Path) -> None:
        self.source, self.build = folder / "source", folder / "build"

    def check_out(self, tree: str) -> list[str]:
        """Returns the names of the tree's programs."""
        stale = {file for file in self.source.rglob("*") if file.is_file()}
        with tarfile.open(fileobj=io.BytesIO(output_of("git", "archive", tree))) as archive:
            for member in archive:
                if member.isfile() and (stream := archive.extractfile(member)):
                    file, contents = self.source / member.name, lenient(member.name, stream.read())
                    if file not in stale or file.read_bytes() != contents:
                        file.parent.mkdir(parents=True, exist_ok=True)
                        file.write_bytes(contents)
                    stale.discard(file)
        for file in stale:
            file.unlink()
        settings = ["-DCMAKE_BUILD_TYPE=None", "-DKILN_INCREMENTAL=OFF", "-DKILN_INSTALL=OFF"]
        output_of("cmake", "-S", self.source, "-B", self.build, "-G", "Ninja", *settings)
        targets = output_of("ninja", "-C", self.build, "-t", "targets", "all").decode()
        return re.findall(r"^bin/(\w+): CXX_EXECUTABLE_LINKER", targets, re.MULTILINE)

    def make(self, programs: list[str], jobs: int) -> list[Path]:
        output_of("ninja", "-C", self.build, "--quiet", f"-j{jobs}", *programs)
        return [self.build / "bin" / name for name in programs]

    def make_driver(self) -> Path:
        driver = self.build / "libstandin.so"
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        output_of(*compiler, "-std=c++20", "-shared", "-fPIC", "-o", driver, DRIVER_SOURCES / "driver.cpp")
        return driver
