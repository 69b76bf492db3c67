"""Every --help agrees with the manual."""

import functools
import re
import subprocess

import pytest
from pages import BUILD, PAGES, ROOT, blocks_of, prose_of

OPTION = r"(?<![\w-])--[a-z][a-z-]*"


@functools.cache
def help_of(*command):
    return subprocess.check_output([BUILD / "bin/varhold", *command, "--help"], text=True)


def commands():
    return re.findall(r"^  (\w+)  +[A-Z]", help_of(), re.M)


def options_of(command):
    return set(re.findall(rf"^  (?:-\S,|   ) ({OPTION})", help_of(command), re.M))


def check_command_lines(text, place):
    """A command's words end at a comment, a pipe, a backquote or `--`."""
    pattern = r"(?<![\w/.-])varhold ([a-z]+)\b((?:(?! -- )[^\n#|;&`])*)"
    for command, words in re.findall(pattern, text.replace("\\\n", " ")):
        if used := set(re.findall(OPTION, words)):
            assert command in commands(), place
            assert used <= options_of(command), f"{place}: varhold {command}"


def test_every_command_is_in_the_table_of_commands():
    rows = re.findall(r"^\|([^|]*)\|", prose_of(ROOT / "docs/command-line.md"), re.M)
    assert not [name for name in commands() if not re.search(rf"`{name}\b", "".join(rows))]


def test_every_option_is_described_on_a_page_that_names_its_command():
    texts = [page.read_text() for page in PAGES]
    shared = options_of("ls") & options_of("rm")  # These may be on any page.
    missing = {"every command": shared - {"--usage", *re.findall(OPTION, "".join(texts))}}
    for command in commands():
        relevant = [text for text in texts if re.search(rf"(varhold |`){command}\b", text)]
        described = {*shared, *re.findall(OPTION, "".join(relevant))}
        missing[command] = options_of(command) - described
    undescribed = [f"{command} {option}" for command in missing for option in missing[command]]
    assert not undescribed, ", ".join(undescribed)


def test_the_examples_in_each_help_use_options_that_exist():
    for command in commands():
        check_command_lines(help_of(command).partition("\nExample:")[2], f"{command} --help")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_options_that_a_page_names_exist(page):
    for block in blocks_of(page):
        if block.language == "sh":
            check_command_lines(block.text, block)
    spans = re.findall(r"`([^`]+)`", prose_of(page))
    check_command_lines("\n".join(spans), page.name)

    # An option that stands alone may also be one of a script's or an example's.
    known = {"--version"}.union(*map(options_of, commands()))
    for path in [
        *ROOT.glob("scripts/*"),
        *ROOT.glob("scripts/*/*.py"),
        *ROOT.glob("examples/**/*.py"),
    ]:
        known.update(re.findall(OPTION, path.read_text()) if path.is_file() else ())
    alone = [span for span in spans if span.split()[0] in commands() or span.startswith("--")]
    assert set(re.findall(OPTION, " ".join(span.split(" -- ")[0] for span in alone))) <= known
