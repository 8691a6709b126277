"""The optional LLM: an HTTP endpoint or an agent's command line, asked for JSON."""

from treering.service.features.llm.client import Llm
from treering.service.features.llm.daily_calls import DailyCalls

__all__ = ["DailyCalls", "Llm"]
