"""The code blocks of the manual, so that tests can run them."""

import re
from textwrap import dedent

from tests.support.data import ROOT


def blocks(page, language):
    text = (ROOT / page).read_text("utf-8")
    return [
        dedent(body) for body in re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    ]
