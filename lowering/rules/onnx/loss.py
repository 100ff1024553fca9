"""Classification losses."""

from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of, ranked, shaped, widen
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I64


@rule("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    b: Builder,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    one_of("reduction", reduction, "none", "sum", "mean")
    wide, labels, (batch, classes, *rest) = widen(x), target.cast(I64), ranked(x, 2)
    shaped(b, labels, [batch, *rest], "the labels")
    counts = b.map(lambda label: ignore_index is None or label != ignore_index, labels)
    labels = b.select(counts, labels, 0)
    b.check_range(labels, 0, classes, "index of a class")
    if weight is None:
        weights = counts.cast(wide.dtype)
    else:
        shaped(b, weight, [classes], "the weights")
        each = b.compute(labels.shape, lambda *i: weight[labels[i]], wide.dtype)
        weights = b.select(counts, each, 0)

    def loss(*i: Expr) -> Expr:
        return b.select(counts[i], -wide[i[0], labels[i], *i[1:]] * weights[i], 0)

    losses = b.compute(labels.shape, loss)
    if reduction != "none":
        losses = b.sum(losses) / b.sum(weights) if reduction == "mean" else b.sum(losses)
    return losses.cast(x.dtype)


@rule("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(
    b: Builder, scores: Tensor, labels: Tensor, weight: Tensor | None = None, **attributes: Any
) -> tuple[Tensor, Tensor]:
    logs = b.LogSoftmax(widen(scores), axis=1)
    loss = negative_log_likelihood(b, logs, labels, weight, **attributes)
    return loss.cast(scores.dtype), logs.cast(scores.dtype)
