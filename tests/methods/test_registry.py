import numpy as np
import pytest

from unswayed.errors import InputError
from unswayed.losses import GCELoss
from unswayed.methods import METHODS, LossMethod, MethodChoice, register, registry


@pytest.mark.parametrize(
    ("name", "option", "given", "expected"),
    [
        ("tcr", "beta", "0.25", 0.25),
        ("tcr", "beta", ".5", 0.5),
        ("tcr", "beta", "1e-2", 0.01),
        ("tcr", "beta", 1, 1.0),
        ("tcr", "beta", np.float32(0.5), 0.5),
        ("tcr", "delay", " 3", 3),
        ("tcr", "delay", np.int64(3), 3),
        ("tcr", "squeeze-at", "None", None),
        ("sce", "log_zero", "-4", -4.0),
        ("joint", "retrain", "False", False),
        ("mentornet", "mentor", "data-driven", "data-driven"),
        ("forward", "matrix", "[[0.9, 0.1], [0, 1]]", [[0.9, 0.1], [0, 1]]),
        ("forward", "matrix", np.eye(2), [[1, 0], [0, 1]]),
        ("forward", "matrix", ([1, 0], [0, 1]), [[1, 0], [0, 1]]),
        (" CE+PSDR ", "psdr_detach_first", "true", True),
    ],
)
def test_options_are_read_from_text_and_numbers(name, option, given, expected):
    value = MethodChoice.parse(name, {option: given}).options[option.replace("-", "_")]
    assert value == expected and type(value) is type(expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("co-teaching", {}, "Did you mean 'coteaching'"),
        ("tcr+pdsr", {}, r"Did you mean 'tcr\+psdr'"),
        ("psdr", {}, r"as in 'ce\+psdr'"),
        ("tcr", {"gama": 1}, "Did you mean 'gamma'"),
        ("tcr", {"psdr_alpha": 1}, "Unknown tcr option"),
        ("ce", {"beta": 1}, "there are none"),
        ("mentornet", {"mentor": "datadriven"}, "Did you mean 'data-driven'"),
        ("tcr", {"beta": "high"}, "takes a number"),
        ("tcr", {"beta": "none"}, "takes a number"),
        ("tcr", {"beta": True}, "takes a number"),
        ("tcr", {"delay": "1.5"}, "takes a whole number"),
        ("joint", {"retrain": "maybe"}, "takes true or false"),
        ("forward", {"matrix": "0.4"}, "takes a list"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        MethodChoice.parse(name, options)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        (name, option.name)
        for name, entry in METHODS.items()
        for option in entry.options.values()
        if type(option.default) in (int, float)
    ],
)
def test_every_number_is_checked_for_range(untrained, name, option):
    with pytest.raises(InputError, match=f"{option} must be .* not -1000"):
        untrained(name, **{option: -1000})


def test_options_reach_the_method_and_the_regulariser(untrained):
    run = untrained("gce+psdr", q=0.5, psdr_alpha=2)
    assert (run.method.loss.q, run.regulariser.alpha) == (0.5, 2)
    assert untrained("gce").regulariser is None
    resolved = MethodChoice.parse("gce+psdr", {"psdr_alpha": "2"}).resolved_options
    assert resolved == {"q": 0.7, "psdr_alpha": 2, "psdr_detach_first": False}


def test_a_new_method_needs_only_a_free_name(untrained, monkeypatch):
    monkeypatch.setattr(registry, "METHODS", dict(METHODS))

    @register("mine")
    def mine(run, *, q: float = 0.2):
        """My summary.

        And more."""
        return LossMethod(run, GCELoss(q))

    assert registry.METHODS["mine"].summary == "My summary."
    assert untrained("mine+psdr", q="0.3").method.loss.q == 0.3
    for name in ("mine", "Mine", "a+b", "a,b"):
        with pytest.raises(InputError, match="unused lower-case name"):
            register(name)(mine)
