"""Ways to score a slide, composed of stages around one tile loop."""
