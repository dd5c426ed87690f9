"""The time and memory of `ingest` and `train` on some logged episodes, and on ten times as many.

./run python benchmarks/long_video.py --episodes=RECORDINGS --count=2
"""

import itertools
import pathlib
import tempfile

import measuring
from absl import app, flags

EPISODES = flags.DEFINE_string("episodes", None, "Folders with velocity commands.", required=True)
COUNT = flags.DEFINE_integer("count", 2, "Episodes of the smaller size. They are used in turn.")


def main(_: list[str]) -> None:
    episodes = sorted(p for p in pathlib.Path(EPISODES.value).absolute().iterdir() if p.is_dir())
    for count in (COUNT.value, 10 * COUNT.value):
        with tempfile.TemporaryDirectory() as name:
            (folder := pathlib.Path(name, "in")).mkdir()
            for index, episode in zip(range(count), itertools.cycle(episodes)):
                (folder / str(index)).symlink_to(episode)
            cost = measuring.commands(
                folder.parent,
                ("ingest", "--input=in", "--commands=velocity", "--name=arm", "--data_dir=data"),
                ("train", "--dataset=arm", "--data_dir=data"),
            )
        print("{} episodes: {seconds:.0f} s, {gigabytes:.2f} GB".format(count, **cost), flush=True)


if __name__ == "__main__":
    app.run(main)
