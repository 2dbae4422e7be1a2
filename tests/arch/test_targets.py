import pytest

import explorer as ex
from explorer.arch.devices import card_named, default_card
from explorer.arch.targets import Target


@pytest.mark.parametrize(
    ("cubin", "gpu", "runs"),
    [
        ("sm_80", "sm_86", True),
        ("sm_86", "sm_80", False),
        ("sm_86", "sm_90", False),
        ("sm_90a", "sm_90", True),
        ("sm_100", "sm_103", True),
        ("sm_100a", "sm_103", False),
        ("sm_100", "sm_120", False),
    ],
)
def test_which_gpus_run_a_cubin(cubin, gpu, runs):
    assert Target.parse(cubin).runs_on(Target.parse(gpu)) == runs


@pytest.mark.parametrize("text", ["ampere", "sm_", "compute_86", "8.6", None])
def test_what_is_not_a_target(text):
    with pytest.raises(ex.ExplorerError, match="is not a target"):
        Target.parse(text)


def test_cards_are_found_however_they_are_spelled():
    assert card_named("NVIDIA GeForce rtx-4090").arch == "sm_89"
    with pytest.raises(ex.ExplorerError, match=r"Voodoo.*H100.*ex\.Device"):
        card_named("Voodoo")


def test_a_target_without_a_known_card_gets_one_that_says_so():
    card = default_card(Target(121, "a"))
    assert (card.arch, card.name) == ("sm_121", "sm_121 GPU sized like RTX 5090")


@pytest.mark.parametrize("figures", [(0, 1, 1, 1), (1, 0, 1, 1), (1, 1, "fast", 1), (1, 1, 1, -1)])
def test_a_device_needs_sensible_figures(figures):
    with pytest.raises(ex.ExplorerError, match="A device's"):
        ex.Device("sm_86", *figures)
