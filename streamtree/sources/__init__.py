"""Files, globs and standard input as sources of records."""

from streamtree.sources.files import FileSource, open_files

__all__ = ["FileSource", "open_files"]
