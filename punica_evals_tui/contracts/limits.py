"""Stated limits. docs/limits.md lists them, and a test holds the two together."""

MB = 1024 * 1024

YAML_BYTES = 1 * MB
YAML_NODES = 100_000
DATA_FILE_BYTES = 128 * MB
LINE_BYTES = 8 * MB
ANSWER_BYTES = 8 * MB
NESTING = 64
SAMPLES = 1_000
CALLS_PER_SUITE = 2_000_000
CONCURRENCY = 1_024
REGEX_SECONDS = 0.5
REGEX_REPEATS = 100_000
CAPABILITY_SECONDS = 120.0
RETRY_AFTER_SECONDS = 120.0
LOST_IN_A_ROW = 20
OPEN_APPROVALS = 200
CALL_DEPTH = 8
# Far beyond any real score, and small enough that sums of squares stay finite.
SCORE_MAGNITUDE = 1e100
