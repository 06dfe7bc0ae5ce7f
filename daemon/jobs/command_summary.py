"""Enough of a command to recognise it by, and nothing that may be secret.

No rule can tell a password from a word, so only words of known harmless shapes are shown: programs, the names of
options, file names, small numbers and the subcommands of well-known programs. Each run of other words becomes `...`.
"""

import re
import shlex
from collections.abc import Iterator, Sequence

MAX_SUMMARY = 100
_HIDDEN = "..."
_LOOKED_AT = 2000  # characters of a script
_SEPARATORS = {";", "&", "&&", "||", "|", "\n"}
_WRAPPERS = {"sudo", "time", "nohup", "env", "exec", "nice", "if", "while", "until", "do", "then", "else", "!"}
# How many plain words follow each, as in `systemctl restart camera`.
_SUBCOMMANDS = dict.fromkeys(("systemctl", "service", "docker", "podman", "ros2"), 2) | dict.fromkeys(
    ("apt", "apt-get", "cargo", "cd", "git", "go", "kubectl", "make", "npm", "pip", "pip3", "uv"), 1
)
_TAKES_SECRETS = {"echo", "printf", "sshpass", "export", "expect", "htpasswd", "nmcli", "wpa_passphrase"}
_SECRET_OPTION = re.compile(r"-[pPkKuaHwt]$|pass|pw|pin|secret|token|key|auth|cred|header|cookie|user", re.IGNORECASE)
_PROGRAM = re.compile(r"[\w./~+-]{1,80}")
_OPTION = re.compile(r"--[a-z][a-z-]{0,30}|-[a-zA-Z]{1,3}")
_PLAIN_WORD = re.compile(r"[a-z][a-z_.-]{0,23}")
_SUFFIXES = "bin|cfg|conf|csv|engine|gguf|gz|jpg|js|json|log|md|onnx|png|pt|py|safetensors|sh|tar|tflite|toml|txt|ya?ml"
_FILE = re.compile(rf"[\w./~*+-]{{1,60}}\.(?:{_SUFFIXES})|(?:~|\.{{1,2}})?(?:/[a-z][a-z_.-]{{0,19}}\d?)+/?|~|\.")
_SMALL_NUMBER = re.compile(r"\d{1,3}(?:\.\d)?")


def command_summary(command: str | list[str]) -> str:
    shown: list[str] = []
    for word in _of_script(command) if isinstance(command, str) else _of_program(command[:100]):
        if word != _HIDDEN or shown[-1:] != [_HIDDEN]:
            shown.append(word)
    text = " ".join(shown).strip("; ").replace(" ;", ";")
    if not text.strip(". "):
        return f"script {_HIDDEN}"
    return text if len(text) <= MAX_SUMMARY else f"{text[: MAX_SUMMARY - 4].rpartition(' ')[0]} {_HIDDEN}"


def _of_script(script: str) -> Iterator[str]:
    # Past a here-document, a substitution or a backslash, a word's place no longer says what it is.
    start, *rest = re.split(r"""<<|[`\\#(]|\$'|^\s*['"]""", script[:_LOOKED_AT], maxsplit=1)
    lexer = shlex.shlex(start, posix=True, punctuation_chars=";&|\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    words: list[str] = []
    is_whole = not rest and len(script) <= _LOOKED_AT
    try:
        for word in lexer:
            if word not in _SEPARATORS:
                words.append(word)
                continue
            yield from _of_program(words)
            if start.count("'") or start.count('"'):  # the separator may have been quoted, and so be an argument
                is_whole, words = False, []
                break
            if words:
                yield ";" if word == "\n" else word
            words = []
    except ValueError:  # a quote is left open
        is_whole = False
    yield from _of_program(words)
    if not is_whole:
        yield _HIDDEN


def _of_program(words: Sequence[str]) -> Iterator[str]:
    program, previous, plain_words = "", "", 0
    for word in words:
        name, equals, value = word.partition("=")
        if not program and equals:
            yield _HIDDEN
        elif not program and _PROGRAM.fullmatch(word) and not word.startswith("-"):
            yield word
            program = "" if word in _WRAPPERS else word.rpartition("/")[2]
            plain_words = _SUBCOMMANDS.get(program, 0)
        elif not program or program in _TAKES_SECRETS:
            yield _HIDDEN
            return
        elif previous.startswith("-") and "=" not in previous and _SECRET_OPTION.search(previous):
            yield _HIDDEN
        elif _OPTION.fullmatch(name):
            yield (
                name + equals + (value if _is_harmless(value) and not _SECRET_OPTION.search(name) else equals and "...")
            )
        elif _PLAIN_WORD.fullmatch(word) and (plain_words > 0 or (previous == "-m" and program.startswith("python"))):
            yield word
        else:
            yield word if _is_harmless(word) else _HIDDEN
        if previous:
            plain_words = 0 if word.startswith("-") else plain_words - (word.rpartition("/")[2] != program)
        previous = word


def _is_harmless(word: str) -> bool:
    return not word.startswith("-") and bool(_FILE.fullmatch(word) or _SMALL_NUMBER.fullmatch(word))
