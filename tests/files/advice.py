"""Follows the advice in a message."""

import re
import shlex

from glyphgate.files import FileOptions

_FLAGS = re.compile(r"(?:give|as in|such as) ((?:--no-header ?|--[a-z-]+ (?:'[^']*'|\S+) ?)+)")


def followed(message):
    """The options of the first flags that it advises."""
    words = shlex.split(_FLAGS.search(str(message))[1].rstrip(". "))
    given = [word for word in words if word != "--no-header"]
    names = (flag[2:].replace("-", "_") for flag in given[::2])
    return FileOptions(**dict(zip(names, given[1::2], strict=True)), no_header=given != words)
