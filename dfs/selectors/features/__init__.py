"""Features that are not one plain column: categories, missingness, and columns that are kept together."""
