import numpy as np
from support import assert_close_in_8_bits, collapsed, normalised

from rtarray.acoustic.network import Network
from rtarray.frontend.features.enhanced import WIDTH


def streamed(arrays, features, emissions):
    scorer = Network(arrays, features.shape[1], emissions).scorer()
    return np.concatenate(
        [
            scorer.push({1: piece, 2: piece[::-1].copy()})[1]
            for piece in np.split(features, [4, 16, 20])
        ]
    )


def test_the_streaming_network_against_its_literal_form():
    rng = np.random.default_rng(0)
    shapes = {
        "first": (12, 64), "first_bias": (64,), "taps": (3, 5, 64), "widen": (3, 64, 128),
        "widen_bias": (3, 128), "narrow": (3, 128, 64), "narrow_bias": (3, 64),
        "last": (64, 9), "last_bias": (9,),
    }  # fmt: skip
    w = {name: rng.normal(0, 0.2, shape) for name, shape in shapes.items()} | {
        "ahead": np.array([1, 2, 0])
    }
    features = rng.normal(size=(40, 6)).astype(np.float32)

    x = features.reshape(20, 12) @ w["first"] + w["first_bias"]
    for b, ahead in enumerate(w["ahead"]):
        padded = np.pad(x, ((4 - ahead, ahead), (0, 0)))
        filtered = np.array([(padded[t : t + 5] * w["taps"][b]).sum(axis=0) for t in range(20)])
        hidden = np.maximum(normalised(filtered) @ w["widen"][b] + w["widen_bias"][b], 0)
        x = x + hidden @ w["narrow"][b] + w["narrow_bias"][b]
    logits = normalised(x) @ w["last"] + w["last_bias"]
    literal = np.hstack([collapsed(logits, 5), collapsed(logits, 9)[:, 4:]])
    assert_close_in_8_bits(streamed(w, features, 5), literal[:-3])


def test_an_exported_network_is_the_trained_one(torch):
    from rtarray.lab.train.network import LOOK_AHEAD
    from rtarray.lab.train.network import Network as Trained

    torch.manual_seed(0)
    trained, features = Trained().eval(), torch.randn(60, WIDTH) - 4
    expected = collapsed(trained(features[None])[0].detach().numpy(), 50)[: -sum(LOOK_AHEAD)]
    assert_close_in_8_bits(streamed(trained.export(), features.numpy(), 50)[:, :50], expected)


def test_adopting_undoes_exporting(torch):
    from rtarray.lab.train.network import Network as Trained

    first, second, features = Trained().eval(), Trained().eval(), torch.randn(1, 60, WIDTH) - 4
    second.adopt(first.export())
    torch.testing.assert_close(second(features), first(features), atol=0.02, rtol=0)


def test_occupancy_is_the_gradient_of_the_paths_log_weight(torch):
    from rtarray.acoustic.units import Graph
    from rtarray.lab.train.auto import digit_loop
    from rtarray.lab.train.sequence_loss import _occupancy

    graph = Graph(digit_loop())
    (stay, leave), entry = np.exp(graph.moves), np.exp(graph.entry)
    moves, firsts, lasts = (
        np.diag(stay) + np.diag(leave[:-1], 1),
        graph.edges[:-1],
        graph.edges[1:] - 1,
    )
    moves[lasts[:-1], firsts[1:]] = 0
    moves[np.ix_(lasts, firsts)] += np.outer(leave[lasts], entry)
    scores = torch.randn(12, len(graph.owner), dtype=torch.float64, requires_grad=True)
    weights = torch.ones(len(moves), dtype=torch.float64)
    for step in scores:
        weights = weights @ torch.from_numpy(moves) * step[graph.emissions].exp()
    weights.sum().log().backward()
    found = _occupancy(
        scores.detach().exp().float().numpy()[None],
        graph.edges,
        graph.emissions,
        np.exp(graph.moves),
        entry,
    )
    np.testing.assert_allclose(found[0], scores.grad, atol=1e-5)
