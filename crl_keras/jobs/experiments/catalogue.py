"""Every experiment, as data. A row that names no method takes the command's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from crl_keras.evaluation.faults import Fault
from crl_keras.jobs.experiments.spec import Experiment, Model, Row


def _run(regime: str, every_seed: bool = False, **flags: Any) -> Model:
    return Model({"regime": regime, **flags}, every_seed=every_seed)


_MAIN = _run("assumption_matched", every_seed=True)
_CAUSAL, _SINGLE = _run("causal", every_seed=True), _run("single_camera", every_seed=True)
_PAPER_METHOD = Row("method paper", _run("assumption_matched", method="paper"), paper="independent")
_FROM_RANDOM = "ae1,harden,ldr,ae2"

_SPLITS = {"test": "", "test_ood": " ood"}
_SQUARES = (16, 32, 64)
_SHARES = (1, 5, 10, 100)
_MSE, _BOTH = ("mse",), ("mcc", "mse")
_EQUATION_11 = ("active_r2", "latent_r2", "features_r2")
_OUR_ROBOPEPP = (
    "RoboPEPP-style is our re-implementation. Only --preset=paper has the paper's ViT-Huge; "
    "the other presets train a far smaller transformer for far fewer steps."
)


def _row(label: str, model: Model, paper: str, split: str = "test", square: int = 0) -> Row:
    """A row on a split, with or without a white square."""
    suffix = _SPLITS[split] + (f" square {square}" if square else "")
    return Row(label + suffix, model, split, Fault(square=square), paper=paper + suffix)


def _ours(split: str) -> list[Row]:
    return [
        _row("independent", _MAIN, "independent", split),
        _row("causal", _CAUSAL, "causal", split),
        *(_row("independent", _MAIN, "independent", split, square) for square in _SQUARES),
    ]


def _robopepp(splits: Iterable[str], squares: Iterable[int] = (0, *_SQUARES)) -> list[Row]:
    return [
        _row(f"RoboPEPP-style {share}%", model, f"robopepp {share}", split, square)
        for share in _SHARES
        for model in [Model(_MAIN.flags, baseline=f"robopepp_{share}")]
        for split in splits
        for square in squares
    ]


def _video(weight: int, size: int, regime: str = "embodied", **flags: Any) -> Row:
    label = ", ".join([f"λ {weight}", f"d_b {size}", *(f"{k} {v}" for k, v in flags.items())])
    model = _run(regime, block_sparsity_weight=weight, latent_size=size, **flags)
    return Row(label, model, paper=f"{regime} {weight} {size}")


def _weights(size: int, regime: str = "embodied") -> tuple[Row, ...]:
    return tuple(_video(weight, size, regime) for weight in (0, 50, 100))


_BOTTLENECKS = tuple(_video(50, size) for size in (8, 12, 16, 32))


def _ablation(title: str, rows: dict[str, Model], *more: str) -> Experiment:
    note = "Method paper, whose AE2 starts from random weights. A factor is of the preset's value."
    named = tuple(Row(label, model) for label, model in rows.items())
    return Experiment(title, "curves", named, ("mcc joint_4", "mcc", *more), note)


def _paper_ae2(scaled: dict[str, float] | None = None, **flags: object) -> Model:
    return Model({**_PAPER_METHOD.model.flags, **flags}, scaled or {})


def _baseline(label: str, name: str, **flags: object) -> Row:
    return Row(label, Model({**_MAIN.flags, **flags}, baseline=name))


_FAULTS = {
    "clean": Fault(),
    "brightness x0.8": Fault(brightness=0.8),
    "brightness x1.25": Fault(brightness=1.25),
    "noise 5": Fault(noise=5),
    "H.264 CRF 23": Fault(crf=23),
    "white square 32": Fault(square=32),
    "black square 32": Fault(square=32, square_grey=0),
    "noise 10": Fault(noise=10),
    "H.264 CRF 30": Fault(crf=30),
    "blur 1": Fault(blur=1),
    "gamma 0.7": Fault(gamma=0.7),
    "contrast x0.7": Fault(contrast=0.7),
    "vignette 0.4": Fault(vignette=0.4),
    "shift 1": Fault(shift=1),
}
_BROKEN_CAMERAS = {
    "swapped": Fault(swapped=True),
    **{f"one covered, grey {grey}": Fault(covered=grey) for grey in (0, 128, 255)},
}
_UNHARDENED = "ae1,ldr,warm_start,ae2"
_STAGES = ("mse", "head mse", "logits mse", "mse_per_joint")


def _stills(method: str = "guided", **flags: Any) -> Model:
    return _run("assumption_matched", method=method, **flags)


def _without(regime: str, method: str, changes: dict[str, dict[str, Any]]) -> tuple[Row, ...]:
    """A method, and then the method without each ingredient."""
    rows = (Row(f"{method}, no {n}", _run(regime, method=method, **c)) for n, c in changes.items())
    return (Row(method, _run(regime, method=method)), *rows)


EXPERIMENTS = {
    "table1": Experiment(
        "MSE against RoboPEPP",
        "errors",
        (Row("ours", _MAIN, paper="independent"), _PAPER_METHOD, *_robopepp(["test"], [0])),
        _MSE,
        _OUR_ROBOPEPP,
    ),
    "table2": Experiment(
        "Video, across λ and the bottleneck",
        "scores",
        (*_weights(16), *_weights(32), *_BOTTLENECKS[:2], _video(50, 16, method="paper")),
        _EQUATION_11,
        "Method guided starts AE2 from the LDR's logits, even at λ 0. See equation10.",
    ),
    "table7": Experiment(
        "MCC and MSE in each setting",
        "errors",
        (
            Row("single camera", _SINGLE, paper="single"),
            *_ours("test")[:2],
            _row("independent", _MAIN, "independent", square=32),
        ),
        _BOTH,
    ),
    "table8": Experiment(
        "Occlusion and unfamiliar poses", "errors", (*_ours("test"), *_ours("test_ood")), _MSE
    ),
    "table9": Experiment("Spread over seeds", "errors", tuple(_ours("test")[:2]), _BOTH),
    "table10": Experiment(
        "RoboPEPP by its share of labels", "errors", tuple(_robopepp(_SPLITS)), _MSE, _OUR_ROBOPEPP
    ),
    **{
        name: Experiment(
            f"Against RoboPEPP on {split}",
            "errors",
            (*_ours(split), *_robopepp([split])),
            _MSE,
            _OUR_ROBOPEPP,
        )
        for name, split in [("table11", "test"), ("table12", "test_ood")]
    },
    "table13": Experiment(
        "The number of calibration poses",
        "errors",
        tuple(
            Row(f"at most {count}", _MAIN, calibration_poses=count, paper=f"calibration {count}")
            for count in (1000, 500, 100)
        ),
        _BOTH,
    ),
    "table14": Experiment(
        "Lighting",
        "errors",
        tuple(
            Row(f"brightness x{gain}", _MAIN, fault=Fault(brightness=gain), paper=name)
            for gain, name in [(1, "independent"), (1.25, "bright"), (0.8, "dark")]
        ),
        _BOTH,
    ),
    "figure2": Experiment("Training across bottlenecks", "curves", _BOTTLENECKS, _EQUATION_11),
    **{
        f"figure{number}": Experiment(
            f"Training across λ, d_b {size}", "curves", _weights(size), _EQUATION_11
        )
        for number, size in [(3, 8), (4, 16), (5, 32)]
    },
    "figure6": Experiment(
        "Training with two joints an episode",
        "curves",
        _weights(16, "embodied_multi"),
        _EQUATION_11,
    ),
    **{
        f"figure{number}": Experiment(
            f"True against estimated angles: {name}",
            "scatter",
            (Row(name, Model(model.flags), paper=name),),
            _BOTH,
            "The first seed, where Figures 10 and 11 show the best of 15.",
        )
        for number, name, model in [
            (9, "single", _SINGLE),
            (10, "independent", _MAIN),
            (11, "causal", _CAUSAL),
        ]
    },
    "figure12": Experiment(
        "Reconstructions of an occluded image",
        "reconstructions",
        (Row("white 32 x 32 square", Model(_MAIN.flags), fault=Fault(square=32)),),
    ),
    "figure13": _ablation(
        "AE2's learning rate",
        {f"x{by}": _paper_ae2({"ae2_learning_rate": by}) for by in (1, 0.1, 0.01)},
    ),
    "figure14": _ablation(
        "AE2's batch size", {f"x{by}": _paper_ae2({"ae2_batch_size": by}) for by in (0.25, 1, 2)}
    ),
    "figure15": _ablation(
        "The weight of the sparsity loss",
        {f"λ x{by}": _paper_ae2({"sparsity_weight": by}) for by in (0, 1, 10)},
    ),
    "figure16": _ablation(
        "AE2's residual connections",
        {state: _paper_ae2(residuals=state) for state in ("on", "off")},
        "feature_reconstruction",
    ),
    "figure17": Experiment("Interventions on joint 4", "interventions", (Row("joint_4", _SINGLE),)),
    "figure18": Experiment("Interventions on joint 3", "interventions", (Row("joint_3", _MAIN),)),
    "figure19": Experiment(
        "Reconstructions, one camera", "reconstructions", (Row("single", Model(_SINGLE.flags)),)
    ),
    "figure20": Experiment(
        "Reconstructions, two cameras", "reconstructions", (Row("independent", Model(_MAIN.flags)),)
    ),
    "embodied": Experiment(
        "Video: the headline, and where it comes from",
        "scores",
        (
            Row("embodied", _run("embodied", every_seed=True), paper="embodied 50 16"),
            Row("embodied, λ 0", _video(0, 16).model, paper="embodied 0 16"),
            Row("embodied, method paper", _run("embodied", method="paper"), paper="embodied 50 16"),
            Row("embodied, method directed", _run("embodied", method="directed")),
            Row("embodied_multi", _run("embodied_multi")),
            Row("embodied_multi, λ 0", _video(0, 16, "embodied_multi").model),
            Row("embodied_multi, method directed", _run("embodied_multi", method="directed")),
            Row("babbling", _run("babbling", method="directed")),
            Row("babbling, λ 0", _run("babbling", method="directed", sparsity_weight=0)),
        ),
        (*_EQUATION_11, "head r2", "logits r2", "r2_per_joint"),
    ),
    "equation10": Experiment(
        "What Eq. 10 contributes from random weights",
        "curves",
        tuple(_video(weight, 32, phases=_FROM_RANDOM) for weight in (0, 50)),
        _EQUATION_11,
    ),
    "partial_block": Experiment(
        "Theorem 1 on images, with the block's size found from the data",
        "scores",
        tuple(
            Row(
                f"block {block}",
                _run("partial_block", every_seed=True, block=block, active_size="auto"),
                "test_interventional",
            )
            for block in ("2,3,4", "2,4")
        ),
        ("active_size", "active_r2", "latent_r2", "leakage", "own_r2_per_joint", "head r2"),
        "own_r2 is the share recovered of the variance that earlier joints leave unexplained.",
    ),
    "theorem1": Experiment(
        "Theorem 1 with exact scores, and each of its conditions broken",
        "synthetic",
        tuple(
            Row(case, _run("partial_block", every_seed=True, method="paper"))
            for case in ("conditions hold", "no ancestral closure", "no rank diversity")
        ),
        note="No images: the joints pass through a known invertible map.",
    ),
    "baselines": Experiment(
        "What else one might try",
        "errors",
        (
            Row("ours", _MAIN, paper="independent"),
            _PAPER_METHOD,
            _baseline("PCA", "pca"),
            _baseline("plain autoencoder", "autoencoder"),
            _baseline("contrastive CRL", "contrastive"),
            _baseline("kernel ridge on AE1's features", "kernel_ridge"),
            _baseline("the same, on method paper's", "kernel_ridge", method="paper"),
            _baseline("our encoder with every label", "supervised"),
        ),
        _BOTH,
        "Every row uses the labels of `calibration`. Only the last sees any others.",
    ),
    "methods": Experiment(
        "Stills: each method, its earlier stages, and λ 0",
        "scores",
        tuple(
            Row(f"{method}{label}", _stills(method, every_seed=not flags, **flags))
            for method in ("guided", "grouped")
            for label, flags in [("", {}), (", λ 0", {"sparsity_weight": 0})]
        ),
        _STAGES,
    ),
    "robustness": Experiment(
        "Error, intervals and marks when the picture changes",
        "trust",
        (
            *(Row(name, _MAIN, fault=fault) for name, fault in _FAULTS.items()),
            Row("Table 5's poses", _MAIN, "test_ood"),
        ),
    ),
    "cameras": Experiment(
        "Marks when a camera is swapped, covered or moved",
        "trust",
        (
            *(Row(name, Model(_MAIN.flags), fault=f) for name, f in _BROKEN_CAMERAS.items()),
            Row("one moved 10° round", Model(_MAIN.flags), turn=(10, 0)),
            Row("one moved 10° up", Model(_MAIN.flags), turn=(0, -10)),
        ),
    ),
    "graph": Experiment(
        "The causal graph",
        "graph",
        (Row("Figure 8", Model(_CAUSAL.flags)), Row("independent", _MAIN)),
    ),
    "verdicts": Experiment(
        "Verdicts on good runs and bad ones",
        "verdicts",
        (
            Row("good", _stills()),
            Row("starved of data", Model(_stills().flags, {"anchors": 0.05})),
            Row("starved of steps", Model(_stills().flags, {"ae1_steps": 0.05})),
            Row("collapsed to four features", _stills(features=4)),
            Row("shuffled environments", _stills(environments="shuffled")),
            Row("method paper", _PAPER_METHOD.model),
        ),
    ),
    "robots": Experiment(
        "Other robots, with no change to the recipe",
        "errors",
        tuple(
            Row(name + label, Model({"regime": "urdf", "urdf": urdf}, baseline=baseline))
            for name, urdf in [
                ("KUKA iiwa", "kuka_iiwa/model.urdf"),
                ("xArm6", "xarm/xarm6_robot.urdf"),
            ]
            for label, baseline in [("", ""), (", with every label", "supervised")]
        ),
        ("mcc", "r2"),
        "A joint that the supervised model cannot see, such as a bare flange, cannot be learned.",
    ),
    "ablation": Experiment(
        "Stills: each ingredient left out",
        "scores",
        _without(
            "assumption_matched",
            "guided",
            {
                "reconstruction": {"image_reconstruction_weight": 0},
                "environment": {"environment_weight": 0},
                "hardening": {"phases": _UNHARDENED},
                "head_match": {"head_match_weight": 0},
                "warm start": {"phases": "ae1,harden,ldr,ae2"},
                "logit_reconstruction": {"logit_reconstruction_weight": 0},
                "sparsity": {"sparsity_weight": 0},
            },
        ),
        _STAGES,
    ),
    "strength": Experiment(
        "The strength of the interventions",
        "scores",
        tuple(
            Row(f"strength {x}", _run("assumption_matched", strength=x), x=x)
            for x in (0.33, 1.0, 2.0)
        ),
        ("mse", "mcc", "mse_per_joint"),
        x_label="distance between a pair's means, as a multiple of Table 4's",
    ),
    "off_target": Experiment(
        "The amount of off-target motion",
        "scores",
        tuple(
            Row(f"up to {x} rad", _run("embodied", off_target=x), x=x) for x in (0.05, 0.25, 0.75)
        ),
        (*_EQUATION_11, "r2_per_joint"),
        x_label="most that an off-target joint is sent (rad)",
    ),
}
