"""Evaluate a formula from its printed text alone, the way a reader would."""

import numpy as np
from lark import Lark
from scipy import special

GRAMMAR = Lark(r"""
    ?sum: term | "−" term -> neg | sum "+" term -> add | sum "−" term -> sub
    ?term: product | large | product "·" large -> mul
    large: "Σ_" (LETTER | "{" LETTER ":" test "}") term
    ?product: power | product "·" power -> mul | product "/" power -> div
    ?power: atom | atom "^" atom -> pow
    ?atom: NUMBER -> number | NAME -> name | NAME "[" sum ("," sum)* "]" -> element | "(" sum ")"
        | FUNCTION "(" sum ")" -> call | "[" test "]" | "|" sum "|" -> abs | "#{" LETTER ":" test "}" -> count
        | "(" sum "if" test "," "else" sum ")" -> choice | PAIR "(" sum "," sum ")" -> call
    test: sum RELATION sum
    RELATION: /[=<>≤≥≠]/
    FUNCTION.2: /(log|exp|sqrt|logistic)(?=\()/
    PAIR.2: /(min|max)(?=\()/
    LETTER: /[iklrsu]/
    NAME: /(?!if |else )[A-Za-z_][A-Za-z_0-9]*′?/
    NUMBER: /[0-9.]+(e[-+][0-9]+)?/
    %ignore " "
""", start="sum", parser="lalr")  # fmt: skip
OPERATIONS = {
    **{"neg": np.negative, "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"pow": np.power, "abs": np.abs, "min": min, "max": max, "choice": lambda a, test, b: a if test else b},
    **{"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "logistic": special.expit},
    **{
        "=": np.equal,
        "≠": np.not_equal,
        "<": np.less,
        ">": np.greater,
        "≤": np.less_equal,
        "≥": np.greater_equal,
    },
}


def sides_of(equation):
    """Split at each = that stands outside all brackets."""
    sides = []
    for piece in equation.split(" = "):
        if sides and sum(map(sides[-1].count, "([{")) > sum(map(sides[-1].count, ")]}")):
            piece = f"{sides.pop()} = {piece}"
        sides.append(piece)
    return sides


def evaluate(text, values):
    """`values` holds variables, data and any free subscript. A sum runs as far as its subscripts go."""
    return _value(GRAMMAR.parse(text), values)


def _value(tree, values):
    parts = tree.children
    match tree.data:
        case "number":
            return float(parts[0])
        case "name":
            return float(np.reshape(values[parts[0]], ()))
        case "element":
            array, index = values[parts[0]], tuple(int(_value(part, values)) for part in parts[1:])
            return float(array[index] if len(index) > 1 else np.ravel(array)[index])
        case "call":
            return OPERATIONS[parts[0]](*[_value(part, values) for part in parts[1:]])
        case "test":
            return float(OPERATIONS[parts[1]](_value(parts[0], values), _value(parts[2], values)))
        case "large" | "count":
            total = 0.0
            for k in range(10_000):
                try:
                    total += np.prod([_value(part, {**values, str(parts[0]): k}) for part in parts[1:]])
                except IndexError:
                    if k == 0:
                        raise
                    return total
            raise AssertionError("a sum does not use its subscript")
    return OPERATIONS[tree.data](*[_value(part, values) for part in parts])
