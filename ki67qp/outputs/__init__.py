"""What is written for a result: tables, GeoJSON, the overlay and the report."""
