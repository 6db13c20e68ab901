import random

import pytest

from catalogs.clip import AudioRef, Clip
from catalogs.store import ledger
from catalogs.store.folder import OutputFolder
from catalogs.store.planner import Planner


def plan(folder, versions, seconds=7.0, workers=2, prune=False):
    """`versions` maps each listed id to its fingerprint. Gives the shards and the changes."""
    with Planner(folder, prune) as planner:
        for id_, version in versions.items():
            entry = ledger.Entry(Clip(id_, AudioRef(__file__), id_), f"{id_}/{version}", seconds)
            if not planner.is_settled(entry):
                planner.add(entry)
        changes = planner.changes()
        return planner.settle(workers), changes


@pytest.mark.parametrize(("clips", "workers"), [(3000, 2), (3000, 64), (10, 2), (1, 8)])
def test_shards_hold_ten_minutes_at_most_and_keep_every_worker_busy(tmp_path, clips, workers):
    shards, _ = plan(OutputFolder(tmp_path), dict.fromkeys(map(str, range(clips)), 0), 7, workers)
    assert sum(shard.clips for shard in shards) == clips
    assert max(shard.seconds for shard in shards) <= 600
    assert len(shards) >= min(workers, clips)
    assert shards[-1].seconds <= 37
    if clips * 7 / workers > 4 * 600:
        assert shards[0].seconds > 590


@pytest.mark.parametrize("seed", range(3))
def test_under_random_edits_a_clip_keeps_its_shard_and_only_touched_shards_change(tmp_path, seed):
    folder, chance = OutputFolder(tmp_path), random.Random(seed)
    held, homes, before = {}, {}, {}
    for _ in range(8):
        ids = [str(number) for number in chance.sample(range(80), 50)]
        listed = {id_: held.get(id_, 0) + (chance.random() < 0.05) for id_ in ids}
        prune = chance.random() < 0.3
        shards, changes = plan(folder, listed, prune=prune)
        assert (changes.new, changes.absent) == (
            len(listed.keys() - held),
            len(held.keys() - listed),
        )
        now = listed if prune else held | listed
        touched = {homes[id_] for id_ in held if now.get(id_) != held[id_]}
        found = [
            (entry.clip.id, entry.fingerprint, shard.name)
            for shard in shards
            for entry in ledger.read_entries(folder, ledger.shard_path(shard.name))
        ]
        assert sorted(f for _, f, _ in found) == sorted(f"{id_}/{v}" for id_, v in now.items())
        assert all(homes.get(id_, name) == name for id_, _, name in found)
        after = {shard.name: shard.fingerprint for shard in shards}
        assert {name for name in before if before[name] != after.get(name)} == touched
        held, homes, before = now, {id_: name for id_, _, name in found}, after
