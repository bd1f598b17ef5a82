"""The `envbuilder` program."""

import atexit
import gc


def run() -> None:
    # Start-up makes many objects and no garbage, so collecting then only costs time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # nor are a proof's syntax trees worth collecting on the way out
    from envbuilder.cli import main

    main(prog_name="envbuilder")


if __name__ == "__main__":
    run()
