"""Random logs through `load`, against a plain model of the rules. Set ZIPPERD_SEED for other logs."""

from random import Random

import pytest

import model
from harness import SEED, assert_same
from scenarios import FORMS, deliver, draw_log, draw_settings

SNAPSHOT_DAY = 1


def configure(site, settings):
    site.table(settings.table_text(), settings.columns_text())


def assert_files_follow_the_model(site, settings, log):
    site.call("snapshot", "t", model.partition_of(SNAPSHOT_DAY, "day")["pt"])
    expected = model.outputs(settings, log, SNAPSHOT_DAY)
    assert expected["zipper"] and expected["changes"]
    for output, rows in expected.items():
        assert_same(map(model.comparable, site.rows(output)), rows)


@pytest.mark.parametrize("draw", range(10))
@pytest.mark.parametrize("form", FORMS)
def test_every_output_follows_the_rules(site, form, draw):
    rng = Random(f"{SEED} {form} {draw}")
    settings, log = draw_settings(rng, form), draw_log(rng, form)
    configure(site, settings)
    for messages in deliver(rng, form, log):
        site.load(messages)
    assert_files_follow_the_model(site, settings, log)


@pytest.mark.parametrize("draw", range(3))
@pytest.mark.parametrize("form", FORMS)
def test_new_settings_reshape_all_that_is_stored(site, form, draw):
    rng = Random(f"{SEED} {form} {draw} reshaped")
    log, soft_deletes = draw_log(rng, form), rng.random() < 0.7
    for messages in [*deliver(rng, form, log), []]:
        settings = draw_settings(rng, form)
        settings.soft_deletes = soft_deletes  # the one setting here that the state can't follow
        configure(site, settings)
        site.load(messages)
    assert_files_follow_the_model(site, settings, log)
