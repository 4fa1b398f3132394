"""Training examples: a front end's own output in random scenes, labelled."""

from pathlib import Path

import numpy as np

from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.stft import BLOCK, BLOCK_FRAMES, Stft
from rtarray.lab.progress import track
from rtarray.lab.simulate.scenes import Scene, SceneGenerator
from rtarray.lab.train.targets import IGNORED, SILENCE_CLASS, frame_classes
from rtarray.methods import method_named

NEAR_DEG = 16  # a track this close to a talker, and the closest, is theirs
FAR_DEG = 35  # a talker with no track of their own may be heard on one this close
PHANTOM_SHARE = 0.4  # of the tracks that are nobody's, how many are kept


def labelled_tracks(scene: Scene, method: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each track's features (frames, width) and classes (frames,)."""
    stft, front = Stft(scene.geometry.mics), method_named(method).features(scene.geometry)
    blocks = len(scene.samples) // BLOCK
    truth = [frame_classes(words, blocks * BLOCK_FRAMES) for _, words in scene.said]
    truth_deg = np.array([place.azimuth_deg for place, _ in scene.said])
    tracks: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for block in range(blocks):
        heard = front.push(stft.push(scene.samples[block * BLOCK : (block + 1) * BLOCK]))
        apart = degrees_apart(np.array([t.place.azimuth_deg for t in heard])[:, None], truth_deg)
        end = (block + 1) * BLOCK_FRAMES
        for index, (talker, features) in enumerate(heard.items()):
            who = apart[index].argmin()
            if apart[:, who].argmin() == index and apart[index, who] < NEAR_DEG:
                classes = truth[who][end - len(features) : end]
            else:
                unclaimed = apart[:, who].min() >= NEAR_DEG and apart[index, who] < FAR_DEG
                unsure = unclaimed or apart[index, who] < NEAR_DEG
                classes = np.full(len(features), IGNORED if unsure else SILENCE_CLASS, np.int8)
            tracks.setdefault(talker.id, []).append((features, classes))
    return [
        (np.concatenate([f for f, _ in pieces]), np.concatenate([c for _, c in pieces]))
        for pieces in tracks.values()
    ]


def simulated_examples(
    generator: SceneGenerator, method: str, work: Path, rooms: int
) -> list[Path]:
    """A file for each room. Those that an earlier run wrote are kept."""
    folder = work / f"{method}-examples"
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{room:05}.npz" for room in range(rooms)]
    for room in track([r for r in range(rooms) if not paths[r].exists()], "Simulating rooms"):
        write_examples(generator, method, paths[room], np.random.default_rng([0, room]))
    return [path for path in paths if path.exists()]


def write_examples(
    generator: SceneGenerator, method: str, path: Path, rng: np.random.Generator
) -> None:
    """One room's tracks, end to end."""
    features: list[np.ndarray] = []
    classes = []
    for scene in generator.scenes(rng):
        for values, labels in labelled_tracks(scene, method):
            speaks = ((labels != SILENCE_CLASS) & (labels != IGNORED)).any()
            if speaks or not features or rng.random() < PHANTOM_SHARE:
                features.append(values)
                classes.append(labels)
    if features:
        save_examples(path, features, classes)


def save_examples(path: Path, features: list[np.ndarray], classes: list[np.ndarray]) -> None:
    unfinished = path.with_suffix(".part")
    with open(unfinished, "wb") as file:
        np.savez(
            file,
            features=np.concatenate(features, dtype=np.float16),
            classes=np.concatenate(classes),
        )
    unfinished.rename(path)


def read_examples(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path) as shard:
        return shard["features"], shard["classes"]
