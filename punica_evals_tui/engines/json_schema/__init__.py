"""Users' JSON Schemas: vetted before a run, bounded in time, and kept off the network.

Importing this loads `jsonschema`, which is slow, so import it where it is first needed.
"""

from punica_evals_tui.engines.json_schema.validating import misfit, not_the_implied_type
from punica_evals_tui.engines.json_schema.vetting import schema_fault, unchecked_parts

__all__ = ["misfit", "not_the_implied_type", "schema_fault", "unchecked_parts"]
