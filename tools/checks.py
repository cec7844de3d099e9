"""`xpir-opt --print-checks`: FileCheck lines for a printed program."""

import re

_SPECIAL = re.compile(r'"(?:[^"\\]|\\.)*"|%[\w.$-]+|\[\[|\{\{')
_RESULTS = re.compile(r"\s*(%[\w.$-]+(, )?)*")


def check_lines(text: str) -> str:
    """Values become variables, so that the lines hold however the printer names them."""
    variables: dict[str, str] = {}
    count = 0

    def convert(match: re.Match[str]) -> str:
        nonlocal count
        if not (name := match[0]).startswith("%"):
            return re.sub(r"([\[{])\1", r"{{\\\1\\\1}}", name)
        if name in variables and not _RESULTS.fullmatch(match.string, 0, match.start()):
            return f"%[[{variables[name]}]]"
        variables[name], count = f"V{count}", count + 1
        return f"%[[{variables[name]}:.+]]"

    return "".join(
        f"// {'CHECK-NEXT:' if index else 'CHECK:':<11} {_SPECIAL.sub(convert, line)}\n"
        for index, line in enumerate(filter(str.strip, text.splitlines()))
    )
