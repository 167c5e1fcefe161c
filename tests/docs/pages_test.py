"""What blocks.cmake cannot see in the pages: links that lead nowhere, C++ outside its fences, and diffs of Kiln."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^( *)```(.*)\n((?:.*\n)*?) *```$", re.MULTILINE)
LANGUAGES = {"cpp", "cpp no_run", "diff", "c", "cmake", "json", "python", "sh", "text", "yaml"}  # c is OpenCL C


def blocks_of(page):
    """The language of each, and its text without the fence's indent."""
    for indent, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        yield language, re.sub(f"(?m)^{indent}", "", text)


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-{k}" for name in names for k in range(1, names.count(name)))}


def hunks_of(diff):
    """The file, the old text and the new. Hunks have no line numbers, which any edit would make stale."""
    for file, hunks in re.findall(r"^--- (.*)\n((?:(?!--- ).*\n)+)", diff, re.MULTILINE):
        for hunk in hunks.split("@@\n"):
            lines = hunk.splitlines(keepends=True)
            yield file, *("".join(line[1:] for line in lines if line[0] != other) for other in "+-")


class Pages(unittest.TestCase):
    def test_links_lead_somewhere(self):
        for page in PAGES:
            prose = re.sub(r"`[^`\n]*`", "code", prose_of(page))
            for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
                with self.subTest(page=page.name, path=path):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists(), "there is no such file")
                    if anchor:
                        self.assertIn(anchor, anchors_of(target))

    def test_no_cpp_escapes_the_compiler(self):
        for page in PAGES:
            with self.subTest(page=page.name):
                for language, text in blocks_of(page):
                    is_session = text.startswith("$ ")
                    self.assertTrue(language in LANGUAGES or is_session, f"name a known language for:\n{text}")
                indented = re.findall(r"^ {4}.*;(?: *//.*)?$", prose_of(page), re.MULTILINE)
                self.assertEqual(indented, [], "put statements in a cpp fence")

    def test_diffs_apply_and_compile(self):
        diffs = [text for page in PAGES for language, text in blocks_of(page) if language == "diff"]
        self.assertTrue(diffs)
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "kiln")
            for folder in ("compiler", "runtime", "ops", "tests/support"):
                shutil.copytree(ROOT / folder, copy / folder)
            for header in ROOT.glob("*.hpp"):
                shutil.copy(header, copy)

            unit = ""
            for diff in diffs:
                self.assertTrue(diff.startswith("--- "), f"name the file for:\n{diff}")
                for file, old, new in hunks_of(diff):
                    text = (copy / file).read_text(encoding="utf-8")
                    self.assertEqual(text.count(old), 1, f"{file} must hold this once:\n{old}")
                    (copy / file).write_text(text.replace(old, new), encoding="utf-8")
                    unit += f"#include <kiln/{file}>\n"

            # The copy comes first, so the build's folders give only the dependencies.
            folders = [f"-I{scratch}", *(f"-idirafter{folder}" for folder in os.environ["INCLUDES"].split("|"))]
            flags = ["-std=c++20", "-DKILN_COMPILED", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc++", "-"]
            command = [os.environ["COMPILER"], *folders, *flags]
            run = subprocess.run(command, input=unit, capture_output=True, text=True, check=False)
            self.assertEqual(run.returncode, 0, run.stderr)


if __name__ == "__main__":
    unittest.main()
