"""The ways to read a tree, as methods of estimators and snapshots."""

from typing import Any

from streamtree import views


class Readable:
    def _document(self) -> dict[str, Any]:
        raise NotImplementedError

    def rules(self) -> list[views.Rule]:
        """Return an if-then rule for each leaf, with its support and confidence."""
        return views.rules(self._document())

    def feature_importances(self) -> dict[Any, float]:
        """Return each tested feature's share of the tree's gain."""
        return views.feature_importances(self._document())

    def draw(self, max_depth: int | None = None) -> Any:
        """Return a drawing that notebooks display. Its `source` is DOT."""
        return views.drawing(self._document(), max_depth=max_depth)

    def to_dataframe(self) -> Any:
        """Return a pandas frame with a row for each node, as river's trees do."""
        import pandas

        table = pandas.DataFrame(views.node_table(self._document()))
        return table.astype({"parent": "Int64"}).set_index("node")

    def _repr_html_(self) -> str:
        return str(self.draw()._repr_svg_())
