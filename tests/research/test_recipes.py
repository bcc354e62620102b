import pytest

from unswayed.errors import InputError
from unswayed.methods import MethodChoice
from unswayed.models.papers import PAPER_NETWORKS
from unswayed.research import recipes
from unswayed.research.noise import Noise
from unswayed.training.recipe import Recipe

SIZES = {
    **{"tcr-table1": 104, "tcr-table2": 25, "tcr-table3": 5, "tcr-table4": 5, "tcr-figure1": 2},
    **{"tcr-figure4": 24, "tcr-figure5": 80, "tcr-figure6": 4, "tcr-figure7": 3, "tcr-figure8": 6},
    **{"psdr-table1": 28, "psdr-table2": 28, "psdr-figure2": 18, "psdr-figure3": 18, "psdr-figure5": 3},
    **{"cifar10n": 15, "both-papers": 14},
}


def cell(recipe, pattern, *scale, **changes):
    (found,) = recipes.load(recipe, *scale, **changes).select([pattern])
    return found


@pytest.mark.parametrize("name", recipes.titles())
def test_every_cell_is_distinct_and_names_real_things(name):
    for scale in recipes.SCALES:
        cells = recipes.load(name, scale).cells
        assert len({c.name for c in cells}) == len({repr(c.settings) for c in cells}) == SIZES[name]
        for settings in (c.settings for c in cells):
            told = {"true rate": 0.4, "true matrix": [[1.0]]}
            MethodChoice.parse(settings.method, {k: told.get(v, v) for k, v in settings.options.items()})
            Noise.parse(settings.noise).matrix({"cifar10": 10, "cifar100": 100}.get(settings.dataset, 14))
            assert settings.network in PAPER_NETWORKS or settings.dataset == "clothing1m"


def test_a_figure_of_tcr_is_quoted_only_for_the_same_settings():
    def described(c):
        return sorted((vars(c.settings) | {"seeds": 0}).items())

    table = [(described(c), c.paper) for c in recipes.load("tcr-table1").cells]
    for name in ["both-papers", *(name for name in SIZES if name.startswith("tcr-figure"))]:
        for own in recipes.load(name).cells:
            assert own.paper == next((paper for other, paper in table if other == described(own)), "")


def test_the_protocols_give_the_papers_learning_rates():
    def rates(settings, epochs):
        recipe = Recipe(settings.epochs, rate=settings.rate, steps=settings.steps)
        return [recipe.rate_at(epoch, 0, 1) for epoch in epochs]

    tcr, psdr = (
        cell("tcr-table1", "cifar10/tcr/symmetric-40"),
        cell("psdr-table1", "coteaching+psdr/symmetric-50"),
    )
    assert (tcr.paper, psdr.paper) == ("90.50", "85.40 ± 0.66")
    assert rates(tcr.settings, [79, 80, 119, 120]) == pytest.approx([0.1, 0.01, 0.01, 0.001])
    assert rates(psdr.settings, [79, 80, 120, 160, 180]) == pytest.approx([1e-3, 1e-4, 1e-5, 1e-6, 5e-7])


@pytest.mark.parametrize(
    ("recipe", "pattern", "scale", "epoch"),
    [
        ("tcr-table2", "preact-resnet-18/tcr/cifar10", "full", 80),
        ("tcr-table2", "wrn-28-10/tcr/cifar10", "full", 80),
        ("tcr-table4", "tcr", "full", 1),
    ],
)
def test_when_the_squeeze_starts(recipe, pattern, scale, epoch):
    settings = cell(recipe, pattern, scale).settings
    assert round(settings.options["squeeze_at"] * settings.epochs) == epoch


def test_only_the_papers_recipe_is_called_full():
    assert recipes.load("tcr-table3", seeds=1).scale == "full"
    assert recipes.load("tcr-table3", epochs=2).scale == "altered-2-epochs"
    assert recipes.load("tcr-table3", "reduced", rows=99).scale == "reduced-99-rows"


def test_selection():
    both = recipes.load("Both-Papers")
    assert [c.row for c in both.select(["Symmetric 40%/TCR, ce+psdr/patrini-40"])] == ["TCR", "CE+PSDR"]
    with pytest.raises(InputError, match="Did you mean 'coteaching'"):
        both.select(["coteachin"])
    with pytest.raises(InputError, match="Did you mean 'cifar10/ce/symmetric-40'"):
        both.select(["ce/tcr"])
    with pytest.raises(InputError, match="Did you mean 'tcr-table1'"):
        recipes.load("tcr-tabel1")
