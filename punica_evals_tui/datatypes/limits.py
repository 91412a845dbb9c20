"""Stated limits. docs/limits.md lists them, and a test holds the two together."""

MB = 1024 * 1024

# Files
YAML_BYTES = 1 * MB
YAML_NODES = 100_000
DATA_FILE_BYTES = 128 * MB
LINE_BYTES = 8 * MB
NESTING = 64
# Linux starts no program whose environment has a value past 128 KB, and a character takes up to 4 bytes.
ENV_VALUE_CHARACTERS = 30_000

# Suites
SAMPLES = 1_000
CALLS_PER_SUITE = 2_000_000
CONCURRENCY = 1_024
SPOT_CHECKS = 10_000
STEPS_PER_TURN = 1_000
PROMPT_BYTES = 8 * MB
TEMPLATE_SECONDS = 1.0
TEMPLATE_MEMORY_BYTES = 512 * MB

# Calls
ANSWER_BYTES = 8 * MB
STREAM_BYTES = 64 * MB
CAPABILITY_SECONDS = 120.0
CALL_DEPTH = 8
RETRY_AFTER_SECONDS = 120.0
LOST_IN_A_ROW = 20
OPEN_APPROVALS = 200
MCP_START_SECONDS = 15.0
MCP_TOOLS = 10_000

# Engines
REGEX_REPEATS = 100_000
REGEX_SECONDS = 0.5
SCHEMA_SECONDS = 5.0
LABELS = 250
ROUGE_REFERENCE_WORDS = 20_000
SUMMARY_KEY_CHARACTERS = 2_000
# Far beyond any real score, and small enough that sums of squares stay finite.
SCORE_MAGNITUDE = 1e100

# Reports
HTML_BYTES = 10 * MB
# In bytes: the most that a pull-request comment holds.
MARKDOWN_LENGTH = 65_535
