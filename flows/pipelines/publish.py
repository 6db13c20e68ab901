"""The flow that publishes a cleaned dataset or a trained enhancer."""

from prefect import flow

from catalogs.publishing.publish import Published
from configs.publishing import PublishSettings
from flows.publishing import publish_with_progress
from flows.runtime.parameters import hiding_secrets


@hiding_secrets
@flow(name="publish")
def publish_flow(out: str, settings: PublishSettings) -> Published:
    """Send an output of `clean`, or a model's folder, to the repository `settings.repo`."""
    return publish_with_progress(out, settings)
