"""A model whose fields are described by the docstrings below them, and which costs a start little time."""

from __future__ import annotations

import ast
import inspect
import linecache
import sys
import warnings
from functools import lru_cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, ConfigDict

# FastAPI gives each parameter an alias, and silences this warning only for a validator that is built at once.
warnings.filterwarnings("ignore", "The 'alias' attribute with value")


class DocumentedModel(BaseModel):
    """Its validator is built on first use. Pydantic's `use_attribute_docstrings` would search the source per class."""

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        for name, text in _field_docstrings(cls.__module__).get(cls.__qualname__, {}).items():
            if (field := cls.model_fields.get(name)) and field.description is None:
                field.description = inspect.cleandoc(text)


@lru_cache(maxsize=4)
def _field_docstrings(module: str) -> dict[str, dict[str, str]]:
    """Maps each class of a module to the docstrings of its fields."""
    source = "".join(linecache.getlines(getattr(sys.modules.get(module), "__file__", None) or ""))
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        found.setdefault(node.name, {})[name] = text
    return found
