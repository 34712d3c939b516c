"""The commands of `ortet`, and the options that its help names and that it does accept."""

import re

from command_line import cli, commands


def _kind(command, option):
    """The wrong options after it end the program before it does anything."""
    complaint = cli(command, option, "--first", "--second")[2]
    if f"unknown option {option};" in complaint:
        return None  # The help speaks of another command's.
    return "flag" if "unknown option --first;" in complaint else "takes a value"


def entries():
    for option in "--help", "-h", "--version":
        if cli(option)[0] == 0:
            yield f"ortet {option}", "flag"
    for command in commands():
        yield f"ortet {command}", "command"
        text = cli(command, "--help")[1].partition("Examples:")[0]
        if forms := re.findall(rf"^ +(ortet {command} [a-z]+)(.*)", text, re.MULTILINE):
            for name, rest in forms:
                yield name, "command"
                yield from ((f"{name} {flag}", "flag") for flag in re.findall(r"--[\w-]+", rest))
            continue
        for option in set(re.findall(r"(?<![\w-])(--[a-z][\w-]+|-[a-z]\b)", text)):
            if option not in ("-h", "--help") and (kind := _kind(command, option)):
                yield f"ortet {command} {option}", kind
