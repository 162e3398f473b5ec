"""Repositories in which git itself judges a pattern."""

import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def repository_of(tmp_path_factory):
    """Makes a repository that has empty, untracked files of the given names."""

    def make(names):
        top = tmp_path_factory.mktemp("repository")
        subprocess.run(["git", "init", "-q", top], check=True, env={"PATH": os.environ["PATH"]})
        for name in names:
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).touch()
        return top

    return make
