"""Limits of size and nesting. Input past one of them is refused."""

MAX_FEATURES = 10_000
# Features and classes that the records in a model's window have between them.
MAX_HELD_FEATURES = 2**21
MAX_CLASSES = 1_000
# Bytes in one line of a file or one Kafka message.
MAX_RECORD_BYTES = 16 * 2**20
# Levels of objects inside objects in a JSON record.
MAX_NESTING = 64
# The weight of one record.
MAX_WEIGHT = 1e100
# Bytes of held records in one model. The window is cut to fit.
MEMORY_BUDGET = 2 * 2**30
# The size of a regression target, so that sums of squares stay finite.
MAX_TARGET = 1e100
MAX_TREES = 1_000
