"""cases.jsonl under Inspect, with its display off."""

import sys

import inspect_ai
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.model import get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message

url, concurrency = sys.argv[1], int(sys.argv[2])
dataset = json_dataset("cases.jsonl", lambda row: Sample(row["input"], target=row["expect"]["contains"], id=row["id"]))
task = inspect_ai.Task(dataset, solver=[system_message("Be brief."), generate()], scorer=includes())
model = get_model("openai-api/local/m", base_url=url, api_key="none")
(log,) = inspect_ai.eval(task, model, max_connections=concurrency, display="none", log_dir="logs")
assert log.status == "success", log.error
print(f"mean {log.results.scores[0].metrics['accuracy'].value:.2f}")
