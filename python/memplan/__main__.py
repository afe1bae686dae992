"""The `memplan` command: this process becomes the engine."""

import os
import signal
import sys

from memplan._engine import engine_environment, find_engine
from memplan._errors import EngineError


def main() -> None:
    # Python ignores these, and the engine would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        engine = find_engine()
        os.execve(engine, [str(engine), *sys.argv[1:]], engine_environment())
    except (EngineError, OSError) as error:
        print(f"memplan: error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
