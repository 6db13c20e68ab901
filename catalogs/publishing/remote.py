"""A repository that is being written to: what it holds, and commits that land exactly once."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, get_token

from catalogs.hub.client import BRIEFLY, LOG_IN, PATIENTLY, HubError, NoSuchRepo, Repo
from catalogs.publishing.packing import Pack


class Remote:
    def __init__(self, repo: Repo, public: bool) -> None:
        """Fails unless the token may write. Only making a repository proves that, so it is made."""
        if not get_token():
            raise HubError(f"Publishing needs a Hub token that may write. {LOG_IN}.")
        self.repo = repo
        try:
            self._open(public)
        except HubError as error:
            if error.status != 403:
                raise
            raise HubError(
                f"The token may not write to {repo}: it is read-only, or for another owner.\n"
                f"Make one that may at https://huggingface.co/settings/tokens. {LOG_IN}."
            ) from error
        self._refresh()

    def _open(self, public: bool) -> None:
        repo, api = self.repo, HfApi()
        try:
            repo.head()
        except NoSuchRepo:
            repo.call(
                lambda: api.create_repo(
                    repo.name, repo_type=repo.kind, private=not public, exist_ok=True
                )
            )
            return
        try:
            repo.call(lambda: api.auth_check(repo.name, repo_type=repo.kind, write=True), BRIEFLY)
        except HubError as error:
            if error.status != 404:  # Not every server behind HF_ENDPOINT can answer this.
                raise

    def _refresh(self) -> None:
        self.head = self.repo.head(waits=PATIENTLY)
        self.files: dict[str, RepoFile] = self.repo.files(self.head.sha)

    def read(self, path: str) -> bytes:
        return self.repo.read(path, self.head.sha) if path in self.files else b""

    def holds(self, path: str, content: bytes) -> bool:
        file = self.files.get(path)
        if file is None or file.size != len(content):
            return False
        if file.lfs and file.lfs.sha256 == hashlib.sha256(content).hexdigest():
            return True
        return self.read(path) == content

    def upload(self, pack: Pack) -> CommitOperationAdd:
        """Send the bytes, which no reader sees until they are committed."""
        with tempfile.TemporaryDirectory(prefix="speechwash-") as folder:
            file = Path(folder) / "pack.parquet"
            pack.write(file)
            addition = CommitOperationAdd(pack.path, file)
            self.repo.call(
                lambda: HfApi().preupload_lfs_files(
                    self.repo.name, [addition], repo_type=self.repo.kind
                )
            )
            if addition.path_or_fileobj:  # The Hub wants this one inside the commit itself.
                return CommitOperationAdd(pack.path, file.read_bytes())
        return addition

    def commit(
        self,
        message: str,
        uploaded: Sequence[CommitOperationAdd],
        files: Mapping[str, bytes],
        deleted: Sequence[str] = (),
    ) -> None:
        """Naming the parent makes a repeat after a lost reply fail, rather than commit twice."""
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *uploaded,
            *(CommitOperationAdd(path, content) for path, content in files.items()),
            *(CommitOperationDelete(path, is_folder=False) for path in deleted),
        ]
        try:
            self.repo.call(
                lambda: HfApi().create_commit(
                    self.repo.name,
                    operations,
                    commit_message=message,
                    repo_type=self.repo.kind,
                    parent_commit=self.head.sha,
                )
            )
        except HubError as error:
            # 412: the branch has moved on. 404: a file to delete is gone. Either may be our doing.
            if error.status not in (404, 412):
                raise
        self._refresh()
        if not (
            all(addition.path_in_repo in self.files for addition in uploaded)
            and all(self.holds(path, content) for path, content in files.items())
            and not any(path in self.files for path in deleted)
        ):
            raise HubError(
                f"A commit did not reach {self.repo} whole: someone else changed it meanwhile, or "
                "its .gitignore hides our files. Run this again to go on from here."
            )

    def make_public(self) -> None:
        repo = self.repo
        repo.call(
            lambda: HfApi().update_repo_settings(repo.name, repo_type=repo.kind, private=False)
        )
        self.head = repo.head(waits=PATIENTLY)
