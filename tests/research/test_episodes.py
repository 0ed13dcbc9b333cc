from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st
from samples import dataset_of

from shotgap import InputError
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.research.analysis.jackknife import Jackknife
from shotgap.research.episodes.plan import make_plan
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.episodes.shuffle import NO_ROW, draw_without_replacement


def test_every_ordered_draw_is_equally_likely():
    drawn = draw_without_replacement(np.full(24_000, 4), 2, np.random.default_rng(0))
    counts = Counter(map(tuple, drawn.tolist()))
    assert set(counts) == {(a, b) for a in range(4) for b in range(4) if a != b}
    assert all(abs(count - 2000) < 180 for count in counts.values())


@given(st.lists(st.integers(2, 25), min_size=2, max_size=8), st.integers(0, 99), st.booleans(), st.booleans())
def test_shots_and_h_star_never_share_a_row_or_group_with_the_queries(sizes, seed, grouped, every_class):
    # Group k holds a row or two of every class, as a site or a patient might.
    groups = np.concatenate([np.arange(size) * (size // 2 + 1) // size for size in sizes]) if grouped else None
    data = dataset_of(sizes, groups)
    plan = make_plan(data, EpisodeOptions(way="all" if every_class else 2, episodes=40, seed=seed))
    sampler, group_ids = Sampler(plan), np.arange(len(data)) if groups is None else groups
    block = next(sampler.blocks(30))
    for task, support, queries in zip(block.tasks, block.support, block.queries, strict=True):
        (full_data,), (labels,) = sampler.full_data_rows(np.array([task]))
        shots, asked = support[support != NO_ROW], queries[queries != NO_ROW]
        assert len(asked) == len(set(asked)) > 0
        assert sorted(shots) == sorted(full_data)
        assert not set(group_ids[full_data]) & set(group_ids[asked])
        assert (data.targets[full_data] == sampler.classes[task][labels]).all()
        for name, rows in zip(sampler.classes[task], np.hstack([support, queries]), strict=True):
            assert (data.targets[rows[rows != NO_ROW]] == name).all()
    for deleted in Jackknife(sampler).deletions:
        assert not set(group_ids[deleted]) & set(group_ids[~deleted])


def test_more_shots_extend_the_same_episodes():
    sampler = Sampler(make_plan(dataset_of([30] * 8), EpisodeOptions(way=3, episodes=50)))
    few, many = next(sampler.blocks(2)), next(sampler.blocks(9))
    assert (few.support == many.support[..., :2]).all()
    assert (few.queries == many.queries).all()


def test_dirichlet_queries_are_unbalanced_and_distractors_are_of_other_classes():
    data = dataset_of([400] * 8)
    sampler = Sampler(make_plan(data, EpisodeOptions(way=5, episodes=400, dirichlet=2.0, distractors=0.7)))
    block = next(sampler.blocks(1))
    counts = (block.queries != NO_ROW).sum(axis=2)
    assert (counts.sum(axis=1) == 75).all()
    assert counts.var() == pytest.approx(75 * 0.2 * 0.8 * (75 + 10) / (1 + 10), rel=0.15)  # Dirichlet-multinomial
    assert block.distractors.shape[1] == 175
    for task, rows in zip(block.tasks, block.distractors, strict=True):
        assert not np.isin(data.targets[rows], sampler.classes[task]).any()


def test_a_shot_that_does_not_fit_is_refused_with_settings_that_do():
    with pytest.raises(
        InputError, match=r"(?s)2 classes .* c0000 \(16\), c0001 \(18\).*shot=12 or less.*min_images=19"
    ):
        make_plan(dataset_of([16, 18, 19, 40]), EpisodeOptions(shot=15))
    assert make_plan(dataset_of([16, 18, 19, 40]), EpisodeOptions(shot=12)).shots == (12,)
    assert make_plan(dataset_of([19, 40]), EpisodeOptions(shot=15)).shots == (15,)


def test_defaults_bend_to_the_data():
    assert make_plan(dataset_of([3, 3, 3]), EpisodeOptions()).shots == (1, 2)
    plans = [make_plan(dataset_of([6] * classes), EpisodeOptions()) for classes in (5, 50, 500)]
    assert [(plan.way, plan.episodes) for plan in plans] == [(5, 2000), (50, 200), (500, 20)]
    assert make_plan(dataset_of([6] * 20), EpisodeOptions(), from_class_split=True).way == 5
