"""A python-frontmatter handler for each language that frontmatter is read in.

The library's `parse` strips the text, and its own handlers swallow blank lines and convert dates.
A boundary here is a delimiter line with the line break before it, so `split` drops nothing else.
The text must therefore be given with a line break in front.
"""

import re
from typing import Any

from frontmatter import detect_format
from frontmatter.default_handlers import BaseHandler

from . import yaml_values


class YamlHandler(BaseHandler):
    FM_BOUNDARY = re.compile(r"\n(?:---|\.\.\.)[ \t]*(?=\n|\Z)")

    def load(self, fm: str) -> Any:
        return yaml_values.load(fm)


_HANDLERS = (YamlHandler(),)


def detect(text: str) -> BaseHandler | None:
    return detect_format(text, _HANDLERS)
