"""MOA's trees, timed inside the JVM on instances parsed beforehand. Needs `capymoa` and Java."""

import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.harness import Run

# The JVM compiles hot code as it runs, so the fastest of a few runs is the warm one.
REPEATS = 3


def instances_of(data):
    import capymoa  # noqa: F401 (starts the JVM)
    from com.yahoo.labs.samoa.instances import Instances
    from moa.streams import ArffFileStream

    frame, header = data.X.with_columns(label=data.y.cast(pl.String)), ["@relation data"]
    for number, column in enumerate(frame.get_columns()):
        kind = "numeric"
        if column.dtype == pl.String:
            codes = "v" + (column.rank("dense") - 1).cast(pl.String)
            frame = frame.with_columns(codes.alias(column.name))
            kind = "{" + ",".join(f"v{at}" for at in range(column.drop_nulls().n_unique())) + "}"
        header.append(f"@attribute a{number} {kind}")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "data.arff")
        rows = frame.write_csv(include_header=False, null_value="?")
        path.write_text("\n".join([*header, "@data", rows]))
        stream = ArffFileStream(str(path), -1)
        instances = Instances(stream.getHeader(), 0)
        while stream.hasMoreInstances():
            instances.add(stream.nextInstance().getData())
    return instances


def run(tree_name, data, seconds):
    """Run "HoeffdingTree" or "EFDT" with default settings."""
    instances = instances_of(data)
    from moa.classifiers import trees
    from moa.evaluation import BasicClassificationPerformanceEvaluator, EfficientEvaluationLoops
    from moa.streams import CachedInstancesStream

    times = []
    while len(times) < REPEATS and sum(times) < seconds:
        stream, tree = CachedInstancesStream(instances), getattr(trees, tree_name)()
        tree.setModelContext(stream.getHeader())
        evaluator = BasicClassificationPerformanceEvaluator()
        tree.prepareForUse()
        evaluator.prepareForUse()
        start = time.perf_counter()
        result = EfficientEvaluationLoops.PrequentialEvaluation(
            stream, tree, evaluator, None, len(data.y), 0, False, len(times) == 0
        )
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            codes = [int(code) for code in result.predictions]
    labels = data.y.unique().to_list()
    labels = [
        label for _, label in sorted(zip(pl.Series(labels).cast(pl.String), labels, strict=True))
    ]
    return Run([labels[code] for code in codes], 1e6 * min(times) / len(data.y))
