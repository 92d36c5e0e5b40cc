"""The `octaseg` command. Each other module here is a subcommand, with `add_arguments(parser)` and `run(args)`.

Subcommands import their dependencies inside `run`, so that each command loads only what it uses.
"""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from .. import __version__
from ..core.allocator import configure_allocator
from ..core.errors import get_user_error_message, require_training_extra


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="octaseg", description="Retinal vessels in en-face OCTA.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module_info in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f".{module_info.name}", __name__)
        subparser = subparsers.add_parser(module_info.name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run, program_name=subparser.prog)
    args = parser.parse_args(argv)
    if argv is None:  # the process is this command's own
        configure_allocator()
    try:
        with require_training_extra(f"`{args.program_name}`"):
            args.run(args)
    except (Exception, KeyboardInterrupt) as error:
        if (message := get_user_error_message(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        return 1
    return 0
