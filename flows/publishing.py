"""Publishing a dataset or a model, for the command and the flow alike."""

from catalogs.publishing.publish import Published, publish
from catalogs.publishing.release import Release, dataset_release, model_release, model_weights
from catalogs.store.reader import open_output
from configs.publishing import PublishSettings
from flows.runtime.progress import progress_bar


def plan_release(out: str, settings: PublishSettings) -> Release:
    weights = model_weights(out)
    if weights is None:
        return dataset_release(open_output(out), settings)
    import enhancer

    enhancer.load(weights, device="cpu")  # What does not load here would not load from the Hub.
    return model_release(weights, settings)


def publish_with_progress(out: str, settings: PublishSettings) -> Published:
    release = plan_release(out, settings)
    with progress_bar(f"Publishing to {release.repo.name}") as bar:
        return publish(release, settings, bar.update)
