"""A seeded search for the streams that cost most, by work counted. It needs no quiet machine.

python -m benchmarks.hunt [--first SEED] [--count N]
"""

import argparse

from benchmarks.harness import print_table
from tests.model.shapes import random_shape, work_filling_and_full

# A stream is given up once it costs this much for each value.
HOPELESS = 3000

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    shapes = map(random_shape, range(arguments.first, arguments.first + arguments.count))
    found = [(*work_filling_and_full(shape, HOPELESS), shape) for shape in shapes]
    found.sort(key=lambda row: -row[1])
    print_table(["filling", "full", "stream"], [*found[:25], found[len(found) // 2]])
