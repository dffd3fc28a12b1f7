"""Run the code on each page of docs/jobs, and write its output and its picture there.

python benchmarks/job_pages.py
"""

import contextlib
import io
import re
from pathlib import Path

PAGES = sorted((Path(__file__).parents[1] / "docs" / "jobs").glob("*.md"))
OUTPUT = re.compile(r"(?<=```text\n).*?(?=```)", re.DOTALL)


def run(page):
    """What the page's code prints, and the figure that it draws."""
    names, printed = {}, io.StringIO()
    with contextlib.redirect_stdout(printed):
        exec(re.search(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)[1], names)
    return printed.getvalue(), names["figure"]


if __name__ == "__main__":
    for page in PAGES:
        text, figure = run(page)
        page.write_text(OUTPUT.sub(text, page.read_text(encoding="utf-8")), encoding="utf-8")
        figure.savefig(page.parents[1] / "images" / f"{page.stem}.png", dpi=90)
        print(text)
