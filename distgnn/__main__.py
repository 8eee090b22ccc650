import signal
import sys


def main() -> None:
    try:
        from distgnn.cli import main as command

        command.main()
    except KeyboardInterrupt:  # during the imports, before typer can catch it
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
