"""The entry point of `mrfast` and `python -m mrfast`."""

from mrfast.system.garbage_collection import configure_gc


def main() -> None:
    configure_gc()
    from mrfast import cli

    cli.main()


if __name__ == "__main__":
    main()
