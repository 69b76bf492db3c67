"""The man page and the completion that the build makes."""

import re
import subprocess

import pytest

from conftest import VARHOLD

SHARE = VARHOLD.parents[1] / "share"


def complete(*words):
    script = (
        'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _varhold; echo ${COMPREPLY[@]}'
    )
    command = ["bash", "-c", script, SHARE / "bash-completion/completions/varhold", *words]
    return subprocess.check_output(command, text=True).split()


def test_each_command_has_the_options_of_its_help_in_the_page_and_the_completion(shell):
    page = (SHARE / "man/man1/varhold.1").read_text().replace("\\-", "-").replace("\\&", "")
    sections = {text.split()[0]: text for text in page.split(".SS varhold ")[1:]}
    assert list(sections) == re.findall(r"^  (\w+)  +[A-Z]", shell("--help"), re.M)
    for name, section in sections.items():
        options = set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", shell(name, "--help"), re.M))
        options.remove("--usage")
        assert set(re.findall(r"\\fB(--[\w-]+)", section)) == options
        assert set(complete("varhold", name, "--")) == options | {"--help"}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("varhold lau", ["launch"]),
        ("varhold train model.meta --ep", ["--epochs"]),
        ("varhold launch --ps 2 -- varhold tra", ["train"]),
        ("varhold launch -- python3 --", []),
        ("varhold get w", []),
    ],
)
def test_completion_follows_the_command_line(words, expected):
    assert complete(*words.split()) == expected
