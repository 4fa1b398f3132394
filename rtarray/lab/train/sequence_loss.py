"""A loss on whole paths through the digit loop (lattice-free MMI).

Frame by frame, a dropped "oh" costs a network next to nothing. This loss is the log of the weight
of all paths over that of the right ones, so it sees what the search will make of the scores.
"""

import numpy as np
import torch
from torch.nn import functional

from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.phones import SILENCE_CLASS
from rtarray.acoustic.units import Graph
from rtarray.lab.train.targets import IGNORED
from rtarray.simd.cache import kernel

SLACK_FRAMES = 3  # how far a right path may stray from the alignment
WRONG = (
    -12.0
)  # the log-weight of straying further; finite, as some words are too quick for the loop
MARGIN = 0.3  # by which wrong steps are favoured, so that right ones must win clearly


def emission_scores(logits: torch.Tensor) -> torch.Tensor:
    """The log posteriors that the search takes, in which all other speech is one class."""
    log_posteriors = functional.log_softmax(logits, dim=2)
    other = log_posteriors[..., SILENCE_CLASS + 1 :].logsumexp(dim=2, keepdim=True)
    return torch.cat([log_posteriors[..., : SILENCE_CLASS + 1], other], dim=2)


def sequence_loss(logits: torch.Tensor, classes: torch.Tensor, graph: Graph) -> torch.Tensor:
    """Per step. `logits` is (batch, steps, classes), and `classes` (batch, frames)."""
    scores = emission_scores(logits)
    is_right = functional.one_hot(classes.clamp(0, SILENCE_CLASS + 1), SILENCE_CLASS + 2).float()
    is_right.masked_fill_(classes[..., None] == IGNORED, 1)
    width = STRIDE + 2 * SLACK_FRAMES
    is_right = functional.max_pool1d(is_right.transpose(1, 2), width, STRIDE, SLACK_FRAMES)
    is_wrong = 1 - is_right.transpose(1, 2)[:, : scores.shape[1]]
    slopes = [
        _occupancy(
            (scores.detach() + offset * is_wrong).exp().cpu().numpy(),
            graph.edges, graph.emissions, np.exp(graph.moves), np.exp(graph.entry),
        )
        for offset in (MARGIN, WRONG)
    ]  # fmt: skip
    # Not the loss itself, but it has the same gradient.
    return (scores * scores.new_tensor(slopes[0] - slopes[1])).sum(dim=2).mean()


@kernel
def _occupancy(
    weights: np.ndarray,
    edges: np.ndarray,
    emissions: np.ndarray,
    moves: np.ndarray,
    entry: np.ndarray,
) -> np.ndarray:
    """Forward-backward: each emission's share of the paths, (batch, steps, emissions).

    An excerpt may start and end in any state.
    """
    batch, steps, _ = weights.shape
    stay, leave, states = moves[0], moves[1], len(emissions)
    out, forward = np.zeros_like(weights), np.ones((steps + 1, states))
    for b in range(batch):
        for t in range(steps):
            before, now, arrival = forward[t], forward[t + 1], 0.0
            for end in edges[1:]:
                arrival += before[end - 1] * leave[end - 1]
            for unit in range(len(entry)):
                moved = arrival * entry[unit]
                for s in range(edges[unit], edges[unit + 1]):
                    now[s] = (before[s] * stay[s] + moved) * (weights[b, t, emissions[s]] + 1e-30)
                    moved = before[s] * leave[s]
            now /= now.sum()
        backward = np.ones(states)
        for t in range(steps - 1, -1, -1):
            summed = 0.0
            for s in range(states):
                summed += forward[t + 1, s] * backward[s]
            for s in range(states):
                out[b, t, emissions[s]] += forward[t + 1, s] * backward[s] / summed
                backward[s] *= weights[b, t, emissions[s]] + 1e-30
            backward /= backward.sum()
            onward = 0.0
            for unit in range(len(entry)):
                onward += entry[unit] * backward[edges[unit]]
            for unit in range(len(entry)):
                for s in range(edges[unit], edges[unit + 1]):
                    after = backward[s + 1] if s + 1 < edges[unit + 1] else onward
                    backward[s] = stay[s] * backward[s] + leave[s] * after
    return out
