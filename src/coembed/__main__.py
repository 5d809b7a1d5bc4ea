"""``python -m coembed``."""

from coembed.cli.main import main

main()
