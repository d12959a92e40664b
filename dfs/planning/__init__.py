"""Plans: immutable values made from shapes, a seed and a memory budget."""
