"""Run the command as `python -m monai_reshape.cli`."""

from monai_reshape.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
