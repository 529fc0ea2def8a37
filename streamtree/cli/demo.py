"""`streamtree demo`: a real data set that ships with river, from records to report."""

import argparse
import importlib.resources
import zipfile
from pathlib import Path

from streamtree.errors import SettingsError
from streamtree.loop.settings import Every, Settings

# UCI's Image Segmentation set: 2,310 patches of outdoor photographs, in seven classes.
ARCHIVE = "datasets/segment.csv.zip"
TARGET = "category"
# Shows that a folder is the demo's own, whose files a second run may replace.
MARKER = ".streamtree-demo"
NODES_SHOWN = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("streamtree-demo"),
        help="where to write (default: %(default)s)",
    )


def main(args: argparse.Namespace) -> int:
    from streamtree import Snapshot, views
    from streamtree.files.snapshots import list_snapshots
    from streamtree.loop.job import run_job
    from streamtree.loop.summary import report

    folder = args.folder
    snapshots, page = folder / "snapshots", folder / "report.html"
    settings = Settings(
        source=(str(_unpack_records(folder)),),
        target=TARGET,
        predictions=str(folder / "predictions.jsonl"),
        snapshots=str(snapshots),
        snapshot_every=Every(records=100),
        overwrite=True,
    )
    report(run_job(settings), settings)

    documents = [Snapshot.load(path).to_dict() for path in list_snapshots(snapshots)]
    page.write_text(views.report(documents), encoding="utf-8")
    print(f"\n{views.render(documents[-1], 'text', max_nodes=NODES_SHOWN).rstrip()}\n")
    print(f"records      {settings.source[0]}")
    print(f"predictions  {settings.predictions}")
    print(f"snapshots    {snapshots}")
    print(f"report       {page}")
    return 0


def _unpack_records(folder: Path) -> Path:
    if folder.is_dir() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise SettingsError(f"{folder} holds other files; name a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    records = folder / "segments.csv"
    with (
        (importlib.resources.files("river") / ARCHIVE).open("rb") as file,
        zipfile.ZipFile(file) as archive,
    ):
        records.write_bytes(archive.read(archive.namelist()[0]))
    return records
