"""Prints kiln/ops/_generated.py from the operators' schemas. A test compares the two."""

import subprocess
import sys

from kiln._native import native
from kiln.ops._call import Operator

OPENING = '''"""The operators, as tools/python/generate.py writes them from their schemas. Do not edit it."""

from typing import TYPE_CHECKING, Any

from kiln._hook import Hook
from kiln.ops._call import Operator, Options

if TYPE_CHECKING:
    from typing_extensions import Unpack
'''
TYPES = {"hook": "Hook", "real": "float", "whole": "int", "truth": "bool", "word": "str"}


def function_of(name: str) -> str:
    operator, parts = Operator(name), []
    for place, parameter in enumerate(operator.parameters):
        if parameter.is_option and "*" not in parts:
            parts.append("*")
        annotation = TYPES.get(parameter.kind, "Any")
        if parameter.default is None and place >= operator.outputs[0] and annotation != "Any":
            annotation += " | None"
        parts.append(f"{parameter.name}: {annotation}" + f" = {parameter.default}" * (place >= operator.outputs[0]))
    return f'''
_{name} = Operator("{name}")

def {name}({", ".join(parts)}, **options: "Unpack[Options]") -> Any:
    """{operator.native.summary()}"""
    return _{name}.call([{", ".join(parameter.name for parameter in operator.parameters)}], options)
'''


if __name__ == "__main__":
    text = OPENING + "".join(map(function_of, native.operator_names()))
    subprocess.run(
        [sys.executable, "-m", "ruff", "format", "--stdin-filename", __file__], input=text, text=True, check=True
    )
