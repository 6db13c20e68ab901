"""Every Python name that the user docs of release 0.1.0 show. This list only ever grows."""

import importlib
import pkgutil

import pytest

import flows

NAMES = [
    "catalogs.audio.decode:read_audio",
    "catalogs.exports.export:export",
    "catalogs.sources.recognise:open_source",
    "configs.cleaning:CleanSettings",
    "configs.errors:SpeechwashError",
    "configs.exporting:ExportSettings",
    "configs.publishing:PublishSettings",
    "configs.sources:SourceSettings",
    "configs.training:TrainSettings",
    "configs.tts:TtsSettings",
    "enhancer.inference.files:enhance_file",
    "enhancer.kernels.backends:use_backend",
    "enhancer.networks.mamba:Mamba",
    "enhancer.networks.mamba:MambaShape",
    "flows.runtime.server:prefect_session",
]

# A deployment on a Prefect server finds its flow by this path.
FLOWS = {
    "ablations": "flows.pipelines.train:ablations_flow",
    "clean": "flows.pipelines.clean:clean",
    "publish": "flows.pipelines.publish:publish_flow",
    "scheduled_clean": "flows.pipelines.serve:scheduled_clean",
    "train": "flows.pipelines.train:train_flow",
    "tts_compare": "flows.pipelines.tts:compare_flow",
}


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_defined_where_the_docs_showed_it(name):
    assert pkgutil.resolve_name(name).__module__ == name.partition(":")[0]


def test_the_names_that_a_module_offers_for_another():
    assert callable(importlib.import_module("enhancer").load)
    assert issubclass(pkgutil.resolve_name("catalogs.audio.decode:UnreadableAudio"), Exception)


@pytest.mark.parametrize(("name", "entry_point"), FLOWS.items())
def test_a_flow_keeps_its_name_and_its_entry_point(name, entry_point):
    function = getattr(flows, name).fn
    assert f"{function.__module__}:{function.__name__}" == entry_point
