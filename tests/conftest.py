from pathlib import Path

import pytest

# Sweeps over many seeds, streams or restarts. No one test of them is long, but each file is.
SWEEPS = {
    "cluster": ("labels", "models"),
    "fields": ("faces", "snapshots"),
    "files": ("properties",),
    "flags": ("reading",),
    "loop": ("label_timeouts", "merging", "own_model", "resume", "scores"),
    "model": (
        *("accuracy", "caches", "changes", "forgetting", "helpers", "interruptions"),
        *("oracle", "papers", "promises", "river", "wide"),
    ),
    "views": ("compare", "real_snapshots"),
}
SWEEP_FILES = {
    Path(__file__).parent / folder / f"test_{name}.py"
    for folder, names in SWEEPS.items()
    for name in names
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark tests by the fixtures that they use, before `-m` picks among them."""
    for item in items:
        for need in {"broker", "browser"}.intersection(item.fixturenames):
            item.add_marker(need)
        if item.path in SWEEP_FILES:
            item.add_marker("slow")
        if not any(map(item.get_closest_marker, ("broker", "browser", "slow"))):
            item.add_marker("quick")


@pytest.fixture(autouse=True)
def state_folder(tmp_path_factory, monkeypatch):
    """Keep what jobs store by default out of the developer's home, and apart from other tests."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder
