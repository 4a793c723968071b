"""Multi-layer perceptrons."""

from typing import Any

from tinysec.frontend.importers.step import Part, StepContext, dense
from tinysec.frontend.importers.steps import rescale
from tinysec.ir import Op
from tinysec.ir.decide import Argmax, Link
from tinysec.ir.real import Activation, Affine


def import_mlp(model: Any, step: StepContext) -> Part:
    if len(model.classes_) < 2:
        raise step.refusal("it was fitted on one class. Fit it on two or more.")
    layers = [
        Affine(dense(weights).T.copy(), dense(bias))
        for weights, bias in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    ops: list[Op] = []
    for layer in layers[:-1]:
        ops += [layer, *_activation(model.activation, len(layer.bias), step)]
    binary = len(layers[-1].bias) == 1
    widths = "-".join(str(len(layer.bias)) for layer in layers)
    return Part(
        (*ops, layers[-1], Argmax(baseline=binary)),
        len(model.classes_),
        Link("logistic" if binary else "softmax"),
        detail=f"{step.width}-{widths}, {model.activation}",
    )


def _activation(function: str, units: int, step: StepContext) -> list[Op]:
    match function:
        case "identity":
            return []
        case "relu" | "tanh":
            return [Activation(function)]
        case "logistic":
            return [rescale(units, divide=2), Activation("tanh"), rescale(units, divide=2, add=0.5)]
    raise step.refusal(f"activation={function!r} is not identity, logistic, tanh or relu.")
