"""`streamtree compare`: test-then-train beside river's models, on the user's own records."""

import argparse
import dataclasses
import json
from pathlib import Path

from streamtree.base.atomic import write_atomically
from streamtree.errors import SettingsError
from streamtree.loop.settings import KAFKA_FLAGS, READ_FLAGS, Settings, add_flags, load_settings

_FLAGS = (
    *("source", "target", "id", "ignore", "nominal", "model", "set", "json", "positive"),
    *("threshold", "labels", "time", "label_timeout", "default_label", "waiting_memory"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against",
        metavar="A,B",
        default="",
        help="all, or some of hoeffding, adaptive-hoeffding, efdt, naive-bayes, knn, logistic "
        "(for regression: linear), boosting, adaptive-forest, our models, and your own "
        "MODULE:FUNCTION (default: the quick ones)",
    )
    parser.add_argument("--limit", type=int, metavar="N", help="read only the first N records")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the curves as a page")
    parser.add_argument("--overwrite", action="store_const", const=True, help="replace that page")
    add_flags(parser, only=(*_FLAGS, *READ_FLAGS, *KAFKA_FLAGS))


def main(args: argparse.Namespace) -> int:
    settings = _reading_only(load_settings(args))
    if args.limit is not None and args.limit < 1:
        raise SettingsError(f"--limit takes a whole number above 0, not {args.limit}")

    from streamtree.base.stop import stop_on_signals
    from streamtree.compare.race import enter
    from streamtree.compare.results import results_page, table_text
    from streamtree.compare.stream import run_contest
    from streamtree.loop.places import open_cluster, open_feed
    from streamtree.loop.step import Step

    fields = Step.from_settings(settings).fields
    entrants = enter(settings, args.against.replace(",", " ").split())
    with (
        stop_on_signals() as stop,
        open_cluster(settings) as client,
        open_feed(settings, client, stop, entrants[0].late) as feed,
    ):
        inputs = feed.inputs.values()
        paths = [path for each in inputs for path in each.paths]
        _check_page(args.html, paths, overwrite=bool(args.overwrite))
        known = [each.field_names() for each in inputs]
        # With an id, a label may come on a later line.
        late = [fields.target] if fields.id and not settings.labels else []
        if None not in known:
            fields.check([*dict.fromkeys(name for names in (*known, late) for name in names or ())])
        tally = run_contest(feed, fields, entrants, args.limit, stop)

    results = [entrant.result() for entrant in entrants]
    summary = (
        f"{tally.records:,} records ({tally.rejected:,} rejected, "
        f"{tally.unlabelled:,} unlabelled), each predicted and then learned"
    )
    if settings.json:
        models = [
            {"model": r.model, "from": r.origin, **r.figures, "failure": r.failure} for r in results
        ]
        print(json.dumps({**dataclasses.asdict(tally), "models": models}))
    else:
        print(f"{summary}\n\n{table_text(results)}")
    if args.html:
        with write_atomically(args.html) as file:
            file.write(results_page(results, f"Predicting “{fields.target}”", summary).encode())
    return 1 if results[0].failure else 0


def _reading_only(settings: Settings) -> Settings:
    """Drop the outputs of a job's config file, and stop at the present end of the input."""
    return dataclasses.replace(
        settings,
        predictions=None,
        rejects=None,
        snapshots=None,
        snapshot_every=None,
        explain=False,
        from_model=None,
        save_model=None,
        follow=False,
        until_end=True,
        skip_bad=True,
    )


def _check_page(page: Path | None, inputs: list[Path], *, overwrite: bool) -> None:
    """Refuse a wrong destination now, and not after a long comparison."""
    if page is None:
        return
    if not page.parent.is_dir() or (page.exists() and not page.is_file()):
        raise SettingsError(f"--html takes a file in a folder that exists, not {page}")
    if page.exists() and any(map(page.samefile, inputs)):
        raise SettingsError(f"--html {page} is an input; an output never replaces one")
    if page.exists() and page.stat().st_size and not overwrite:
        raise SettingsError(f"{page} exists; add --overwrite to replace it")
