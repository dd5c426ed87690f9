import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crl_keras.evaluation.faults import Fault
from crl_keras.method import networks
from crl_keras.settings import NetworkSettings
from crl_keras.training import corruption
from crl_keras.training.liveliness import Liveliness

SIZES = NetworkSettings()


def conv(inputs, outputs, size=3):
    return size * size * inputs * outputs + outputs


def level(inputs, width):
    """A convolution and two ResBlockGN, each of two norms and two convolutions."""
    return conv(inputs, width) + 4 * (2 * width + conv(width, width))


def test_ae1_is_table_15():
    ae1 = networks.paper.ae1(SIZES, (2, 128, 128, 1), None)
    down = level(1, 64) + conv(64, 64) + level(64, 128) + conv(128, 128)
    down += level(128, 256) + conv(256, 256) + level(256, 512) + conv(512, 1)
    up = level(1, 512) + conv(512, 512, 4) + level(512, 256) + conv(256, 256, 4)
    up += level(256, 128) + conv(128, 128, 4) + level(128, 64) + conv(64, 64, 4) + conv(64, 1)
    assert (ae1.encoder.count_params(), ae1.decoder.count_params()) == (down, up)
    assert sum(np.prod(v.shape) for v in ae1.trainable_variables) == down + up
    assert ae1.encoder.output_shape == (None, 8, 8, 1)
    assert ae1.decoder.output_shape == (None, 128, 128, 1)


@pytest.mark.parametrize("cameras", [1, 2])
def test_the_ldr_and_ae2_are_tables_16_and_17(cameras):
    features = np.zeros((1, 8, 8, cameras), np.float32)
    one = conv(cameras, 32) + conv(32, 64) + conv(64, 128) + conv(512, 128, 1) + conv(128, 1, 1)
    assert networks.paper.ldr(SIZES, features, 6).count_params() == 6 * one

    ae2 = networks.paper.ae2(SIZES, features, 6, 6)
    down = level(cameras, 64) + conv(64, 64) + level(64, 128) + conv(128, 128)
    down += level(128, 256) + conv(256, 256) + conv(256, 6, 1)
    up = conv(6, 256, 1) + level(256, 512) + conv(512, 512, 4) + level(512, 256) + conv(256, 256, 4)
    up += level(256, 128) + conv(128, 128, 4) + conv(128, cameras)
    assert (ae2.encoder.count_params(), ae2.decoder.count_params()) == (down, up)
    assert ae2.decoder.output_shape == (None, 8, 8, cameras)


@pytest.fixture
def sparse():
    """A sparse AE1 on a random background, and images with a patch of foreground in each view."""
    random = np.random.default_rng(0)
    background = random.integers(20, 40, (1, 2, 64, 96, 1), np.uint8)
    images = np.repeat(background, 3, axis=0)
    for image, (top, left) in zip(images, [(0, 0), (21, 43), (44, 76)], strict=True):
        image[:, top : top + 20, left : left + 20] = random.integers(150, 256, (2, 20, 20, 1))
    ae1 = networks.compact.ae1(SIZES, background.shape[1:], networks.heads.PairHead(3))
    ae1.adapt(background)
    return ae1, images


def test_tiles_are_the_foreground_around_the_busiest_cells(sparse):
    ae1, images = sparse
    prepared = {name: value.numpy() for name, value in ae1.prepare(images).items()}
    for pose, camera in np.ndindex(3, 2):
        view = images[pose, camera, ..., 0]
        padded = np.pad(view * (view >= 150), 4)
        places = prepared["places"][pose, camera]
        covered = (view >= 150).reshape(8, 8, 12, 8).sum(axis=(1, 3)).ravel()
        assert set(places) >= set(np.flatnonzero(covered >= 2))
        for place, tile in zip(places, prepared["tiles"][pose, camera], strict=True):
            top, left = 8 * (place // 12), 8 * (place % 12)
            np.testing.assert_array_equal(tile, padded[top : top + 16, left : left + 16].ravel())


def test_the_sparse_pixel_error_is_that_of_the_decoded_cells(sparse):
    ae1, images = sparse
    batch = {name: value.numpy() for name, value in ae1.prepare(images).items()}
    batch |= ae1.augmentation(np.random.default_rng(0), 3)
    features = ae1.training_features(batch)
    error = ae1.pixel_error(features, batch)
    squares = np.square(ae1.decode(features).numpy() - images / 255)
    cells = squares.reshape(3, 2, 8, 8, 12, 8).mean(axis=(3, 5)).reshape(3, 2, -1)
    hidden = np.take_along_axis(batch["places"], batch["order"][..., :4], -1)
    painted = np.concatenate([hidden, batch["probes"]], -1)
    assert float(error) == pytest.approx(np.take_along_axis(cells, painted, -1).mean(), rel=1e-4)


def test_compact_networks_come_back_from_a_keras_file_unchanged(sparse, tmp_path):
    ae1, images = sparse
    features = ae1(images).numpy()
    ldr, ae2 = networks.compact.ldr(SIZES, features, 3), networks.compact.ae2(SIZES, features, 4, 3)
    for network, inputs in [(ae1, images), (ldr, features), (ae2, features)]:
        network.save(tmp_path / "network.keras")
        loaded = keras.saving.load_model(tmp_path / "network.keras")
        np.testing.assert_array_equal(loaded(inputs), network(inputs))
        for before, after in zip(network.get_weights(), loaded.get_weights(), strict=True):
            np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize(
    "fault",
    [
        Fault(brightness=0.6),
        Fault(brightness=1.15),
        Fault(noise=5),
        Fault(contrast=0.7),
        Fault(vignette=0.4),
    ],
)
def test_tiles_hold_up_under_other_light_and_noise(dataset, fault):
    views = dataset.read("train", ["views"])["views"]
    ae1 = networks.compact.ae1(SIZES, views.shape[1:], None)
    ae1.adapt(views)
    changed = fault(views[:20], np.random.default_rng(0))
    clean, found = (ae1.prepare(images)["tiles"].numpy() for images in (views[:20], changed))
    assert np.mean(found > 0) == pytest.approx(np.mean(clean > 0), rel=0.15)
    # Uneven light is taken out of the background, and left on the arm.
    tolerance = 0.15 if fault.vignette else 0.03
    assert found[found > 0].mean() == pytest.approx(clean[clean > 0].mean(), rel=tolerance)
    before, after = (ae1.prepare(images)["mismatch"].numpy() for images in (views[:20], changed))
    assert (after - before).max() < 0.05


def test_a_plain_occluder_leaves_the_arm_its_cells(dataset):
    views = dataset.read("train", ["views"])["views"]
    ae1 = networks.compact.ae1(SIZES, views.shape[1:], None)
    ae1.adapt(views)
    changed = views[:20].copy()
    changed[:, :, :40, :32] = 90
    clean, found = (ae1.prepare(images)["places"].numpy() for images in (views[:20], changed))
    assert np.mean((clean[..., :12, None] == found[..., None, :]).any(axis=-1)) > 0.9


@given(seed=st.integers(0, 1000), scene=st.integers(30, 255))
def test_no_occluder_of_training_is_near_white(seed, scene):
    view = np.full((64, 64), scene, np.uint8)
    found = corruption._occlude(view, np.random.default_rng(seed))
    assert (found[found != view] <= 0.8 * scene).all()


def test_a_poses_faults_depend_on_its_pixels_alone(dataset):
    views = dataset.read("train", ["views"])["views"][:100]
    corrupted = corruption.corrupt(views)
    np.testing.assert_array_equal(corruption.corrupt(views[::-1])[::-1], corrupted)
    assert 0.6 < (corrupted != views).any(axis=(1, 2, 3, 4)).mean() < 0.9


def test_cells_that_differ_only_between_stretches_are_passed_over():
    random, lively = np.random.default_rng(0), Liveliness()
    for stretch in range(6):
        views = np.full((1, 64, 64, 3), 100, np.uint8)
        views[:, :, :32] = random.integers(50, 150, (64, 32, 3))
        for _ in range(8):
            views[:, :, 32:] = random.integers(70, 130, (64, 32, 3))
            lively.add(views, stretch)
    ae1 = networks.new_ae1(NetworkSettings("pretrained"), views.shape, None, "")
    ae1.adapt(np.full((4, *views.shape), 100, np.uint8))

    def on_the_left():
        return np.mean(ae1.prepare(views[None])["places"].numpy() % 16 < 8)

    assert on_the_left() > 0.6
    ae1.prefer(lively.variances())
    assert on_the_left() < 0.1
