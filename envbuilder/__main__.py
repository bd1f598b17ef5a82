"""The `envbuilder` program."""

import atexit
import gc


def run() -> None:
    # Imports and syntax trees make many objects and little garbage, so frequent collections only cost time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # skips the last collection, at exit
    from envbuilder.cli import main

    main(prog_name="envbuilder")


if __name__ == "__main__":
    run()
