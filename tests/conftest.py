import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark tests by the fixtures that they use, before `-m` picks among them."""
    for item in items:
        for need in {"broker", "browser"}.intersection(item.fixturenames):
            item.add_marker(need)
        if not any(map(item.get_closest_marker, ("broker", "browser", "slow"))):
            item.add_marker("quick")


@pytest.fixture(autouse=True)
def state_folder(tmp_path_factory, monkeypatch):
    """Keep what jobs store by default out of the developer's home, and apart from other tests."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder
