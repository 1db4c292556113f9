"""Task graphs: tiles, tasks, and the dependencies that submission order implies."""

from simdla.graph.builder import GraphBuilder, Tile
from simdla.graph.graph import Graph

__all__ = ["Graph", "GraphBuilder", "Tile"]
