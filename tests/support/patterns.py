"""Lines and patterns on which greps tend to differ, with Python's `re` as the judge."""

import re

LINES = [
    *(
        "25°C",
        "25C",
        "25°°C",
        "Épée",
        "épée",
        "日本語 text",
        "score=0.93",
        "score=x",
        "ERROR: disk",
        "no errors",
        "error",
    ),
    *(
        "a]b",
        "a-b",
        "a^b",
        "a\\b",
        "a.b",
        "a b",
        "a\tb",
        "a{b",
        "a{2}",
        "aab",
        "$(touch x)'\"",
        "-e",
        "🙂 ok",
        "f(x)|y",
    ),
]
PATTERNS = [
    *(
        r"^25.C$|(?:score)=\d+\.\d*?$",
        r"(?i)\berror\b|^épée",
        r"^a[]^\\-]b|\$\(touch x\)'\"",
        r"^\S{3} text|[🙂é]\s|-e",
    ),
    *(
        r"a[^\w\s]b",
        r"a[-^]b",
        r"a\^b",
        r"a[[:space:]]b",
        r"a\{2}",
        "a{b",
        "^a{2}b",
        "a{,1}b$",
        r"^[^a-z0-9]+$",
        "25.+C",
    ),
    *("^....$", r"f\(x\)\|", "°{2}", r"a\Wb", r"^(a|25)+(b|C)$", r"\x41|\u00b0", "x*", "[À-Ï]p", r"r\Bs", r"a[\t]b"),
]


def matching(pattern):
    flags = re.ASCII if pattern.isascii() or not pattern.startswith("(?i)") else re.UNICODE
    return "".join(f"{line}\n" for line in LINES if re.search(pattern.replace("[:space:]", r"\s"), line, flags))
