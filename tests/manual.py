"""The manual's samples. `python -m tests.manual PAGE...` runs a page, and writes its output and pictures into it."""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
SAMPLE = re.compile(r"^```python\n(?P<code>.*?)^```\n(?P<output>\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(page.read_text(encoding="utf-8")) if kind == language]


def with_fresh_output(page):
    """Run a page's Python samples in turn, and return its text with what each printed in the text block after it."""
    names = {"__name__": "__main__"}

    def run(sample):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(sample["code"], page.name, "exec"), names)
        if not sample["output"]:
            return sample[0]
        lines = "\n".join(line.rstrip() for line in printed.getvalue().splitlines())
        assert lines, f"{page.name} shows output for a sample that prints none"
        return f"```python\n{sample['code']}```\n\n```text\n{lines}\n```\n"

    return SAMPLE.sub(run, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            text = with_fresh_output(page)
            for picture in Path().glob("*.png"):
                if f"]({picture})" in text:
                    shutil.copy(picture, page.parent)
        page.write_text(text, encoding="utf-8")
