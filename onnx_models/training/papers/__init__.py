"""Train the networks of the DCIS and PTM-NET papers."""
