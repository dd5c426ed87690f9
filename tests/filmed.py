"""Small recordings of a drawn two-link arm, in each layout that `ingest` reads."""

import contextlib
import io
import json
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw
from pyarrow import parquet

from crl_keras.cli import ingest
from crl_keras.data import ingested, reading
from crl_keras.sources.recordings import recording
from crl_keras.sources.walks import Gait

JOINTS = ("shoulder", "elbow")


def picture(pose, shift=(0, 0), size=(96, 64)):
    """RGB. The links come before a still scene, all of which the camera's `shift` moves."""
    image = Image.new("RGB", size, (200, 210, 220))
    pen, at = ImageDraw.Draw(image), np.add((48, 54), shift)
    for box in ([-20, 56, 120, 90], [4, 8, 12, 40], [80, 4, 90, 30]):
        pen.rectangle(np.add(box, [*shift, *shift]).tolist(), (90, 70, 50))
    for angle, colour in zip(np.cumsum(pose), ("navy", "darkred"), strict=True):
        end = at + 22 * np.array([np.sin(angle), -np.cos(angle)])
        pen.line([*at, *end], colour, 5)
        at = end
    return np.asarray(image)


def moves(count, frames=6):
    """For each episode: the joint that moves, the sign of its move, and the poses."""
    random = np.random.default_rng(0)
    for index in range(count):
        poses, sign = np.tile(random.uniform(-1, 1, 2), (frames, 1)), random.choice([-1, 1])
        poses[:, index % 2] = np.linspace(*random.uniform([-1, 0.3], [-0.3, 1])[::sign], frames)
        yield JOINTS[index % 2], int(sign), poses


def walks(count, frames=150, joints=2):
    """Each episode's targets, with all joints moving at once."""
    ends, random = np.tile([-1.0, 1.0], (joints, 1)), np.random.default_rng(0)
    return [Gait((4, 15), 0.12).walk(ends, frames, random, lambda _: False) for _ in range(count)]


def signs(targets):
    return np.sign(np.diff(targets, axis=0, append=targets[-1:])).astype(int)


def write_video(
    path, frames, codec="libx264", times=None, rotation=0, muxer=None, options=None, mirrored=False
):
    """`times` are in milliseconds. A player turns the frames anticlockwise by `rotation`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, 10, {"crf": "10", "threads": "1", **(options or {})})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = 100 * index if times is None else int(times[index])
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def folder(root, count=4, cameras=("left", "right")):
    """Returns each episode's frames."""
    rows, episodes = ["episode,environment,direction"], []
    for index, (joint, sign, poses) in enumerate(moves(count)):
        episodes.append(np.array([picture(pose) for pose in poses]))
        for camera, flip in zip(cameras, (1, -1), strict=False):
            write_video(root / f"take {index}" / f"{camera}.mp4", episodes[-1][:, :, ::flip])
        rows.append(f"take {index},{joint},{sign}")
    (root / "episodes.csv").write_text("\n".join(rows))
    return episodes


def lerobot(root, version):
    key, episodes, shared = "observation.images.top", [], version == "v3.0"
    place = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    paths = (f"data/{place}.parquet", f"videos/{{video_key}}/{place}.mp4")
    if not shared:
        chunk, name = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
        paths = (f"data/{chunk}/{name}.parquet", f"videos/{chunk}/{{video_key}}/{name}.mp4")
    files = {}
    for index, (joint, sign, poses) in enumerate(moves(4)):
        at = {"episode_chunk": index // 3, "episode_index": index, "video_key": key}
        at |= {"chunk_index": 0, "file_index": index // 3}
        frames, rows = files.setdefault(tuple(p.format(**at) for p in paths), ([], []))
        episode = {"episode_index": index, "tasks": [joint], "length": len(poses)}
        for prefix in ("data", f"videos/{key}") if shared else ():
            episode |= {f"{prefix}/{name}": at[name] for name in ("chunk_index", "file_index")}
            episode[f"{prefix}/from_timestamp"] = len(frames) / 10
            episode[f"{prefix}/to_timestamp"] = (len(frames) + len(poses)) / 10
        episodes.append(episode)
        frames += map(picture, poses)
        shared_by_rows = {"episode_index": index, "sign": sign, "task_index": index % 2}
        rows += [shared_by_rows | {"action": list(p), "observation.state": list(p)} for p in poses]
    for (data, video), (frames, rows) in files.items():
        write_video(root / video, frames, "libsvtav1", options={"crf": "4"})
        (root / data).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.Table.from_pylist(rows), root / data)
    (root / "meta/episodes/chunk-000").mkdir(parents=True)
    if shared:
        table = pa.Table.from_pylist(episodes)
        parquet.write_table(table, root / "meta/episodes/chunk-000/file-000.parquet")
    else:
        (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, episodes)))
    tasks = ({"task_index": index, "task": joint} for index, joint in enumerate(JOINTS))
    (root / "meta/tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    features = {key: {"dtype": "video"}, "sign": {"dtype": "int64"}, "action": {"dtype": "float32"}}
    features["action"]["names"] = {"motors": JOINTS} if shared else [JOINTS]
    features["observation.state"] = features["action"]
    info = {"codebase_version": version, "fps": 10, "chunks_size": 3, "total_episodes": 99}
    info |= {"data_path": paths[0], "video_path": paths[1], "features": features}
    (root / "meta/info.json").write_text(json.dumps(info))


def rlds(root):
    import tensorflow_datasets as tfds

    step = {"observation": {"image": tfds.features.Image()}, "instruction": tfds.features.Text()}
    step["observation"]["depth"] = tfds.features.Image(shape=(4, 4, 1), dtype=np.float32)
    step["action"] = tfds.features.Tensor(shape=(2,), dtype=np.float32)
    episodes = [
        {
            "steps": [
                {
                    "observation": {"image": picture(p), "depth": np.ones((4, 4, 1), "f")},
                    "instruction": joint,
                    "action": p.astype("f"),
                }
                for p in poses
            ],
            "episode_metadata": {"sign": sign},
        }
        for joint, sign, poses in moves(4)
    ]
    features = {"steps": tfds.features.Dataset(step), "episode_metadata": {"sign": np.int32}}
    tfds.dataset_builders.store_as_tfds_dataset(
        name="toy",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": list(enumerate(episodes))},
        data_dir=root,
        disable_shuffling=True,
    )
    return root / "toy"


def ingested_from(path, data_dir, *flags):
    """Runs `ingest` in this process, and opens what it wrote."""
    with contextlib.redirect_stdout(io.StringIO()):
        ingest.main([f"--input={path}", "--name=arm", f"--data_dir={data_dir}", *flags])
    return reading.Dataset(data_dir / ingested.identity(ingested.find(data_dir, "arm")[0]))


def decoded(path):
    timeline = recording.at(path).timeline()
    return np.array(list(timeline.frames(np.arange(len(timeline)))))
